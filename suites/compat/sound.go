package compat

import (
	. "github.com/abilab-dev/abilab/harness"
)

var soundProbe = probe{source: "compat/sound_timer.c"}.withModules("snd-timer")

func init() {
	withSoundTimers := on32Bit.Needs("CONFIG_SND_TIMER")

	suite.Check("sound-timer-description",
		"SNDRV_TIMER_IOCTL_GINFO and GSTATUS, whose structs hold longs, give a timer's resolution",
		ImplementationDefined, withSoundTimers,
		Cites("Linux, sound/core/timer.c, snd_timer_user_ginfo and snd_timer_user_gstatus"),
		soundProbe.sameAsNative("global_timer_info", noErrors("info", "status"), Want{
			"same_resolution": Yes,
		}))

	suite.Check("sound-timer-status",
		"SNDRV_TIMER_IOCTL_STATUS describes the selected timer, with either width of time_t",
		ImplementationDefined, withSoundTimers,
		Cites("Linux, sound/core/timer.c, snd_timer_user_status32 and snd_timer_user_status64"),
		soundProbe.sameAsNative("selected_timer", noErrors("select", "info", "status"), Want{
			"same_resolution": Yes,
		}))
}
