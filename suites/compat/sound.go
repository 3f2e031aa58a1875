package compat

import (
	. "github.com/abilab-dev/abilab/harness"
)

func soundTimer(g *Guest, name string) scenario {
	g.Modules("snd-timer")
	return scenario{"compat/sound_timer.c", name}
}

func init() {
	withTimers, source := On(narrow).Needs("CONFIG_SND_TIMER"), Cites("Linux, include/uapi/sound/asound.h; sound/core/timer.c")

	suite.Check("sound-timer-description", "SNDRV_TIMER_IOCTL_GINFO and GSTATUS, whose structs hold longs, give a timer's resolution",
		Required, withTimers, source,
		func(g *Guest) {
			expectAlike(g, soundTimer(g, "description"), merged(succeed("info", "status"), Want{"same_resolution": Yes}))
		})

	suite.Check("sound-timer-status", "SNDRV_TIMER_IOCTL_STATUS describes the selected timer, with either width of time_t",
		Required, withTimers, source,
		func(g *Guest) {
			expectAlike(g, soundTimer(g, "selected"), merged(succeed("select", "info", "status"), Want{"same_resolution": Yes}))
		})
}
