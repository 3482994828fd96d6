//go:build linux

package bench

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
)

// peerSSH is an open connection to an OpenSSH server of the benchmark's own.
type peerSSH struct {
	*ssh.Client
	files *sftp.Client
}

// SHLVL keeps bash from reading the user's start-up files, which would be unfair to SSH.
const sshdConfig = `ListenAddress %s
HostKey "%[2]s/key"
AuthorizedKeysFile "%[2]s/key.pub"
PidFile none
StrictModes no
UsePAM %[3]s
PasswordAuthentication no
KbdInteractiveAuthentication no
PermitUserRC no
SetEnv SHLVL=2
Subsystem sftp internal-sftp
`

func (b *bench) startSSH() (*peerSSH, error) {
	_, private, _ := ed25519.GenerateKey(nil)
	signer, err := ssh.NewSignerFromKey(private)
	if err != nil {
		return nil, err
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return nil, err
	}
	address, err := reserveAddress()
	if err != nil {
		return nil, err
	}
	me, err := user.Current()
	if err != nil {
		return nil, err
	}
	usePAM := "no"
	if me.Uid == "0" {
		// Without PAM, sshd refuses an account whose password is locked.
		if shadow, _ := os.ReadFile("/etc/shadow"); bytes.HasPrefix(shadow, []byte("root:!")) {
			usePAM = "yes"
		}
		_ = os.MkdirAll("/run/sshd", 0o755) // sshd says so if it needs this and lacks it
	}
	if err := errors.Join(
		os.WriteFile(b.path("key"), pem.EncodeToMemory(block), 0o600),
		os.WriteFile(b.path("key.pub"), ssh.MarshalAuthorizedKey(signer.PublicKey()), 0o600),
		os.WriteFile(b.path("sshd_config"), fmt.Appendf(nil, sshdConfig, address, b.scratch, usePAM), 0o600),
	); err != nil {
		return nil, err
	}
	if _, err := b.launch(b.command("/usr/sbin/sshd", "-D", "-f", b.path("sshd_config"), "-E",
		b.path("sshd.log"))); err != nil {
		return nil, err
	}

	config := &ssh.ClientConfig{User: me.Username, Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)},
		HostKeyCallback: ssh.FixedHostKey(signer.PublicKey())}
	var peer peerSSH
	for deadline := time.Now().Add(30 * time.Second); peer.Client == nil; time.Sleep(20 * time.Millisecond) {
		peer.Client, err = ssh.Dial("tcp", address, config)
		if err != nil && (time.Now().After(deadline) || b.ctx.Err() != nil) {
			log, _ := os.ReadFile(b.path("sshd.log"))
			return nil, fmt.Errorf("connecting to sshd: %w\n%s", err, log)
		}
	}
	b.atEnd(func() { peer.Close() })
	peer.files, err = sftp.NewClient(peer.Client, sftp.UseConcurrentWrites(true))
	return &peer, err
}

// reserveAddress returns a free one for sshd, which cannot pick its own. The side that closes a connection
// first holds its port for a minute, in which the kernel gives it only to a listener that names it.
func reserveAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	dialed, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return "", err
	}
	defer dialed.Close()
	accepted, err := listener.Accept()
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), accepted.Close()
}

func (p *peerSSH) run(command string) error {
	session, err := p.NewSession()
	if err != nil {
		return err
	}
	defer session.Close()
	return session.Run(command)
}

// withFile opens a file, uses it and closes it.
func (p *peerSSH) withFile(path string, flags int, use func(*sftp.File) error) error {
	file, err := p.files.OpenFile(path, flags)
	if err != nil {
		return err
	}
	return errors.Join(use(file), file.Close())
}

// replace writes a file under another name and renames it, as a commit does.
func (p *peerSSH) replace(path string, write func(*sftp.File) error) error {
	if err := p.withFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, write); err != nil {
		return err
	}
	return p.files.PosixRename(path+".new", path)
}
