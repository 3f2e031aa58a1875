package qemu

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"time"
)

// The subset of the QEMU Machine Protocol (QMP) that snapshots need.
type (
	monitorCommand struct {
		Execute   string           `json:"execute"`
		Arguments monitorArguments `json:"arguments"`
	}
	monitorArguments struct {
		URI          string       `json:"uri,omitempty"`
		Capabilities []capability `json:"capabilities,omitempty"`
	}
	capability struct {
		Name string `json:"capability"`
		On   bool   `json:"state"`
	}
	monitorReply struct {
		Return *migrationInfo `json:"return"`
		Error  *struct {
			Description string `json:"desc"`
		} `json:"error"`
	}
	migrationInfo struct {
		Status string `json:"status"`
		Error  string `json:"error-desc"`
	}
)

type monitor struct {
	commands *json.Encoder
	replies  *json.Decoder
}

// execute runs commands in order, and returns the reply to the last one.
func (m monitor) execute(commands ...monitorCommand) (lastReply migrationInfo, err error) {
	for _, command := range commands {
		var reply monitorReply // skip QMP's greeting and events, which set neither Return nor Error
		for err = m.commands.Encode(command); err == nil && reply.Return == nil && reply.Error == nil; {
			err = m.replies.Decode(&reply)
		}

		if err != nil {
			return lastReply, err
		} else if reply.Error != nil {
			return lastReply, errors.New(reply.Error.Description)
		}

		lastReply = *reply.Return
	}
	return lastReply, nil
}

// migrate starts a migration of the device state only. The guest's memory stays in its own file.
func migrate(socket net.Conn, migrateCommand, uri string) (monitor, error) {
	m := monitor{json.NewEncoder(socket), json.NewDecoder(socket)}
	skipMemory := []capability{{"x-ignore-shared", true}}

	_, err := m.execute(
		monitorCommand{Execute: "qmp_capabilities"},
		monitorCommand{"migrate-set-capabilities", monitorArguments{Capabilities: skipMemory}},
		monitorCommand{migrateCommand, monitorArguments{URI: uri}})
	return m, err
}

// loadDeviceState starts a restore and does not wait for it. The agent's first reply shows that the restore has
// finished.
func (q *qemuProcess) loadDeviceState(ctx context.Context, uri string, limit time.Duration) error {
	defer q.setTimeout(ctx, q.sockets[monitorSocket], limit)()
	_, err := migrate(q.sockets[monitorSocket], "migrate-incoming", uri)
	return err
}

// saveDeviceState saves the device state. It does not send "stop" first, because the restored guest would then be
// paused.
func (q *qemuProcess) saveDeviceState(ctx context.Context, uri string, limit time.Duration) error {
	defer q.setTimeout(ctx, q.sockets[monitorSocket], limit)()

	m, err := migrate(q.sockets[monitorSocket], "migrate", uri)
	for state := (migrationInfo{}); err == nil && state.Status != "completed"; time.Sleep(2 * time.Millisecond) {
		if state, err = m.execute(monitorCommand{Execute: "query-migrate"}); state.Status == "failed" {
			return errors.New(state.Error)
		}
	}
	return err
}
