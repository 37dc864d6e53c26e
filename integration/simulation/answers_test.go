package simulation

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"
)

// answers stand in for the script functions that only describe a machine, with df, ls, grep and their like.
// Every function that changes something, or that looks at how far a run has got, runs as it is written.
var answers = map[string]func(p *process, out *bytes.Buffer){
	"read_files": readFiles, "read_blocks": readBlocks, "print_entries": printEntries,
	"describe_machine": describeMachine, "describe_folders": describeFolders, "describe_disk": describeDisk,
	"find_units": findUnits, "describe_unit": describeUnit,
	"print_restart_risk": func(*process, *bytes.Buffer) {}, "print_log_tail": func(*process, *bytes.Buffer) {},
}

func readFiles(p *process, out *bytes.Buffer) {
	deepest, _ := strconv.Atoi(p.args[1])
	for i, top := range p.args[2:] {
		p.disk.walk(top, func(name string, n *inode) {
			if n.target != "" {
				n = p.disk.find(n.target)
			}
			if rest := strings.TrimPrefix(name, top); n != nil && !n.isFolder() && strings.Count(rest, "/") <= deepest {
				fmt.Fprintf(out, "%d\x00%s\x00-rw------- 1 0 0 %d %d\x00%s\x00", i, rest, len(n.data), n.modified.Unix(), base64.StdEncoding.EncodeToString(n.data))
			}
		})
	}
}

func readBlocks(p *process, out *bytes.Buffer) {
	const block = 4096
	first, _ := strconv.Atoi(p.args[1])
	count, _ := strconv.Atoi(p.args[2])
	data := p.disk.find(p.args[0]).content()
	out.Write(data[min(first*block, len(data)):min((first+count)*block, len(data))])
}

func printEntries(p *process, out *bytes.Buffer) {
	for _, name := range p.args {
		if n := p.disk.find(name); n.isFolder() {
			out.WriteString("folder")
		} else if n != nil && n.target != "" {
			out.WriteString("link " + n.target)
		} else if n != nil {
			out.WriteString("file")
		}
		out.WriteByte(0)
	}
}

func describeMachine(p *process, out *bytes.Buffer) {
	fmt.Fprintf(out, "clock %d\nhostname %s\naddress %s\ninterface eth0 %[3]s/24\n", time.Now().Add(p.clockError).Unix(), p.name, p.address)
}

func describeFolders(p *process, out *bytes.Buffer) {
	if p.hasVolumes {
		out.WriteString("volumes\n")
	}
	out.WriteString("firewall\n")
}

func describeDisk(p *process, out *bytes.Buffer) {
	fmt.Fprintf(out, "free 90000000\nwal-free 90000000\nimages-size 100000000\nimages-free 90000000\nowner 0:0\nclock %d\n", time.Now().Add(p.clockError).Unix())
	if !p.hasDataMount {
		out.WriteString("mount-shared-with state\n")
	}
	out.WriteString("archives")
	for _, name := range p.disk.find(dataDir).names() {
		if strings.HasPrefix(name, archivePrefix) {
			out.WriteString(" " + name)
		}
	}
	out.WriteString("\n")
	if p.disk.find(path.Join(dataDir, "member")) != nil {
		fmt.Fprintf(out, "data yes\nsize %d\n", len(p.disk.find(databaseFile).content()))
	}
}

func findUnits(p *process, out *bytes.Buffer) {
	for _, u := range p.units {
		fmt.Fprintf(out, "unit=%s\n%s\n", u.name, u.state())
	}
}

func describeUnit(p *process, out *bytes.Buffer) {
	if p.args[0] == "etcd.service" {
		fmt.Fprintln(out, "version", etcdVersion)
	} else {
		fmt.Fprintln(out, "version", kubernetesVersion)
	}
}
