package driver

import "strings"

// credentials says with which user and capabilities a call is made. The values must match fixtures/prover/context.h.
type credentials uint32

const (
	asRoot credentials = iota
	asNobody
	withoutAnyCapability
	withoutCapability // plus the capability's number
)

// capabilityNames is indexed by the numbers of linux/capability.h.
var capabilityNames = strings.Fields(`CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP
	LINUX_IMMUTABLE NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT
	SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE
	AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF
	CHECKPOINT_RESTORE`)

func (c credentials) String() string {
	if c >= withoutCapability {
		return "root without CAP_" + capabilityNames[c-withoutCapability]
	}
	return []string{"root", "the user nobody", "root without any capability"}[c]
}
