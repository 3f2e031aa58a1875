package devices

import "github.com/abilab-dev/abilab/harness/ioctl"

// Card 0 is the loopback card, and card 1 is QEMU's HD Audio.
const loopbackCard = "snd-aloop index=0 pcm_substreams=1"

var (
	hdAudio        = list("-audiodev none,id=silence -device intel-hda -device hda-output,audiodev=silence")
	hdAudioModules = []string{"snd-hda-codec-generic", "snd-hda-intel index=1 power_save=0"}

	pcmSources = list("sound/core/pcm_native.c sound/core/pcm_compat.c")
)

const hdAudioNeeds = "CONFIG_SND_HDA_INTEL CONFIG_SND_HDA_GENERIC "

var sound = []ioctl.Device{
	{
		Name: "sound-control", Headers: headers(header("sound/asound.h", "SNDRV_CTL_*")),
		Node: "/dev/snd/controlC0", Setup: setup("sound_control"),
		Needs: list("CONFIG_SND_ALOOP"), Modules: []string{loopbackCard},
		Sources: list("sound/core/control.c sound/core/control_compat.c"),
	},
	{
		Name: "sound-playback",
		// SYNC_PTR is tested on its own. As a getter for the other ioctls, it would move the ring buffer's pointer.
		Headers: headers(
			except(header("sound/asound.h", "SNDRV_PCM_*"), "*_READ?_FRAMES *_SYNC_PTR", "they have their own entries"),
			header("sound/asound.h", "SNDRV_PCM_IOCTL_SYNC_PTR")),
		Node: "/dev/snd/pcmC0D0p", Setup: setup("sound_pcm"),
		Needs: list("CONFIG_SND_ALOOP"), Modules: []string{loopbackCard}, Sources: pcmSources,
	},
	{
		Name: "sound-capture", Headers: headers(header("sound/asound.h", "SNDRV_PCM_IOCTL_READ?_FRAMES")),
		Node: "/dev/snd/pcmC0D0c", Setup: setup("sound_pcm"),
		Needs: list("CONFIG_SND_ALOOP"), Modules: []string{loopbackCard}, Sources: pcmSources,
	},
	{
		Name: "sound-timer", Headers: headers(header("sound/asound.h", "SNDRV_TIMER_*")),
		Node: "/dev/snd/timer", Setup: setup("sound_timer"), Needs: list("CONFIG_SND_TIMER"),
		Modules: list("snd-timer"),
		Sources: list("sound/core/timer.c sound/core/timer_compat.c"),
	},
	{
		Name: "sound-sequencer",
		Headers: headers(ioctl.Header{
			Name: "sound/asequencer.h", Only: list("SNDRV_SEQ_*"), Includes: list("time.h sound/asound.h"),
		}),
		Node: "/dev/snd/seq", Setup: setup("sound_sequencer"),
		Needs: list("CONFIG_SND_SEQUENCER"), Modules: list("snd-seq"),
		Sources: list("sound/core/seq/seq_clientmgr.c sound/core/seq/seq_compat.c"),
	},
	{
		Name: "sound-hwdep", Headers: headers(header("sound/asound.h", "SNDRV_HWDEP_*")),
		Setup: setup("sound_hwdep"), Needs: list(hdAudioNeeds + "CONFIG_SND_HDA_HWDEP"),
		Modules: hdAudioModules, QEMU: hdAudio,
		Sources: list("sound/core/hwdep.c sound/core/hwdep_compat.c"),
	},
	{
		Name: "sound-rawmidi", Headers: headers(header("sound/asound.h", "SNDRV_RAWMIDI_*")),
		Setup: setup("sound_rawmidi"), Needs: list("CONFIG_USB_CONFIGFS_F_MIDI CONFIG_USBIP_VUDC"),
		Modules: list("usbip-vudc usb_f_midi"),
		Sources: list("sound/core/rawmidi.c sound/core/rawmidi_compat.c"),
	},
	{
		Name: "oss-dsp",
		Headers: headers(exceptUnimplemented(
			header("linux/soundcard.h", "SNDCTL_DSP_* SOUND_PCM_READ_* OSS_GETVERSION"),
			"*_MAP*BUF *CHANNELMASK *_BIND_CHANNEL *SPDIF")),
		Node: "/dev/dsp", Needs: list("CONFIG_SND_ALOOP CONFIG_SND_PCM_OSS"),
		Modules: []string{loopbackCard, "snd-pcm-oss"},
		Sources: list("sound/core/oss/pcm_oss.c"),
	},
	{
		Name: "oss-mixer",
		Headers: headers(header("linux/soundcard.h", "SOUND_*MIXER_INFO SOUND_MIXER_*_VOLUME SOUND_MIXER_*_RECSRC",
			"SOUND_MIXER_READ_*MASK SOUND_MIXER_READ_STEREODEVS SOUND_MIXER_READ_CAPS")),
		Setup: setup("sound_mixer"), Needs: list(hdAudioNeeds + "CONFIG_SND_MIXER_OSS"),
		Modules: append(list("snd-mixer-oss"), hdAudioModules...), QEMU: hdAudio,
		Sources: list("sound/core/oss/mixer_oss.c"),
	},
}
