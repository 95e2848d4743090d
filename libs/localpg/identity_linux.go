package localpg

import (
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	nobody = 65534
	// secbitNoSetuidFixup is SECBIT_NO_SETUID_FIXUP of capabilities(7).
	secbitNoSetuidFixup = 1 << 2
)

// standIns are the ways for root to run Postgres under another user ID. Changing the ID is not
// enough, since the data and the programs may lie below a directory that only root can enter.
// Both keep root's reach over files, so neither is a sandbox.
var standIns = []identity{
	{name: "nobody", assume: becomeNobody, owner: nobody},
	{name: "root in a user namespace", assume: enterUserNamespace, owner: 0},
}

// enterUserNamespace leaves the child root to the outside, while it sees itself as nobody.
// It serves where root has no capabilities or no second user ID, as in many build sandboxes.
func enterUserNamespace(attr *syscall.SysProcAttr) error {
	attr.Cloneflags = syscall.CLONE_NEWUSER
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: nobody, HostID: 0, Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: nobody, HostID: syscall.Getegid(), Size: 1}}
	return nil
}

// becomeNobody needs only capabilities that a container has by default.
func becomeNobody(attr *syscall.SysProcAttr) error {
	// Postgres finds its own programs with access(2), which otherwise ignores capabilities.
	if err := unix.Prctl(unix.PR_SET_SECUREBITS, secbitNoSetuidFixup, 0, 0, 0); err != nil {
		return fmt.Errorf("set secure bits: %w", err)
	}
	attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	attr.AmbientCaps = []uintptr{unix.CAP_DAC_OVERRIDE}
	return nil
}
