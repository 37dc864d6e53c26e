package simulation

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"mvdan.cc/sh/v3/interp"
)

// invocation is a script's call of a program. The world is locked during it.
type invocation struct {
	*process
	call  interp.HandlerContext
	words []string
	out   io.Writer
}

func (in invocation) has(option string) bool { return slices.Contains(in.words, option) }

// after returns the word that follows an option.
func (in invocation) after(option string) string { return in.words[slices.Index(in.words, option)+1] }

func (in invocation) operands() []string {
	return slices.DeleteFunc(slices.Clone(in.words), func(word string) bool { return strings.HasPrefix(word, "-") })
}

func (in invocation) print(values ...any) error {
	_, err := fmt.Fprintln(in.out, values...)
	return err
}

// programs has only the options that the scripts use. A script that calls any other program fails the simulation.
var programs map[string]func(invocation) error

const failed = interp.ExitStatus(1)

func init() {
	nothing := func(invocation) error { return nil }
	programs = map[string]func(invocation) error{
		"cat": cat, "cp": cp, "dd": dd, "find": syncTree, "flock": flock, "ln": ln, "mkdir": mkdir, "mv": mv, "rm": rm, "rmdir": rmdir,
		"sleep": sleep, "sync": syncFiles, "tar": untar, "tee": tee, "touch": touch, "which": which,
		"crictl": crictl, "systemctl": systemctl, "systemd-run": systemdRun,
		"chmod": nothing, "chown": nothing, "iptables": nothing, "journalctl": nothing,
		"date":    func(in invocation) error { return in.print(time.Now().Add(in.clockError).Unix()) },
		"dirname": func(in invocation) error { return in.print(path.Dir(in.words[0])) },
		"kubelet": func(in invocation) error { return in.print("Kubernetes", kubernetesVersion) },
		"openssl": func(in invocation) error { return in.print(fmt.Sprintf("%x *stdin", sha256.Sum256(in.input(in.call)))) },
		"uname":   func(in invocation) error { return in.print(in.name) },
		"wc":      func(in invocation) error { return in.print(len(in.input(in.call))) },
	}
}

func which(in invocation) error {
	if programs[in.words[0]] == nil {
		return failed
	}
	return in.print("/bin/" + in.words[0])
}

func sleep(in invocation) error {
	seconds, _ := strconv.ParseFloat(in.words[0], 64)
	return in.pause(time.Duration(seconds * float64(time.Second)))
}

func cat(in invocation) (err error) {
	if len(in.words) == 0 {
		_, err = in.out.Write(in.input(in.call))
	} else if file := in.disk.find(in.words[0]); file == nil {
		err = fs.ErrNotExist
	} else {
		_, err = in.out.Write(file.data)
	}
	return err
}

func (in invocation) write(name string, data []byte) error {
	if err := in.beforeChange("write", name); err != nil {
		return err
	}
	file, err := in.disk.create(name)
	if err == nil {
		file.data = slices.Clip(data)
	}
	return err
}

func tee(in invocation) error {
	data := in.input(in.call)
	_, _ = in.out.Write(data)
	return in.write(in.words[0], data)
}

// dd extends a file with zeros.
func dd(in invocation) error {
	name := strings.TrimPrefix(in.words[1], "of=")
	length, _ := strconv.Atoi(strings.TrimPrefix(in.words[3], "seek="))
	data := make([]byte, length)
	copy(data, in.disk.find(name).content())
	return in.write(name, data)
}

func touch(in invocation) error {
	if file := in.disk.find(in.operands()[0]); file != nil {
		file.modified = time.Now()
	}
	return nil
}

func mkdir(in invocation) error {
	for _, name := range in.operands() {
		if in.disk.find(name) != nil && in.has("-p") {
			continue
		}
		if err := in.beforeChange("mkdir", name); err != nil {
			return err
		}
		if in.has("-p") {
			in.disk.makeFolders(name)
		} else if in.disk.find(name) != nil {
			return fs.ErrExist
		} else if err := in.disk.link(name, newFolder()); err != nil {
			return err
		}
	}
	return nil
}

func rmdir(in invocation) (err error) {
	for _, name := range in.operands() {
		if folder := in.disk.find(name); !folder.isFolder() || len(folder.entries) > 0 {
			err = failed
		} else {
			in.disk.removeAll(name)
		}
	}
	return err
}

func rm(in invocation) error {
	for _, name := range in.operands() {
		if in.disk.find(name) == nil {
			if !in.has("-f") && !in.has("-rf") {
				return fs.ErrNotExist
			}
			continue
		}
		if err := in.beforeChange("remove", name); err != nil {
			return err
		}
		in.judgeRemoval(name)
		in.disk.removeAll(name)
	}
	return nil
}

// fromAndTo returns the two paths of mv or cp, which put a thing into a folder that exists.
func (in invocation) fromAndTo() (from, to string, err error) {
	from, to = in.operands()[0], in.operands()[1]
	if in.disk.find(to).isFolder() {
		to = path.Join(to, path.Base(from))
	}
	if in.disk.find(from) == nil || strings.HasSuffix(to, "/") {
		err = fs.ErrNotExist
	}
	return from, to, err
}

func mv(in invocation) error {
	from, to, err := in.fromAndTo()
	if err == nil {
		err = in.beforeChange("rename", from)
	}
	if err != nil {
		return err
	}
	in.judgeRename(from, to)
	return in.disk.rename(from, to)
}

func cp(in invocation) error {
	from, to, err := in.fromAndTo()
	if err != nil {
		return err
	}
	in.disk.walk(from, func(name string, n *inode) {
		if target := to + strings.TrimPrefix(name, from); err == nil && n.isFolder() {
			in.disk.makeFolders(target)
		} else if err == nil {
			err = in.write(target, n.data)
		}
	})
	return err
}

func ln(in invocation) error {
	from, to := in.operands()[0], in.operands()[1]
	if err := in.beforeChange("link", to); err != nil {
		return err
	}
	file := in.disk.find(from)
	if in.has("-s") {
		file = &inode{target: path.Join(path.Dir(to), path.Base(from))}
	}
	if file == nil || in.disk.find(to) != nil {
		return failed
	}
	return in.disk.link(to, file)
}

func syncFiles(in invocation) error {
	var files []*inode
	for _, name := range in.words {
		if files = append(files, in.disk.find(name)); in.disk.find(name) == nil {
			return &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
		}
	}
	if err := errors.Join(in.beforeChange("sync", in.words[0]), in.pause(5*time.Millisecond)); err != nil {
		return err
	}
	for _, file := range files {
		in.disk.sync(file)
	}
	return nil
}

// syncTree is "find FOLDER -exec sync {} +".
func syncTree(in invocation) error {
	top := in.words[0]
	in.words = []string{top}
	in.disk.walk(top, func(name string, _ *inode) { in.words = append(in.words, name) })
	return syncFiles(in)
}

func untar(in invocation) error {
	archive := tar.NewReader(bytes.NewReader(in.disk.find(in.words[1]).content()))
	if err := in.beforeChange("write", in.after("-C")); err != nil {
		return err
	}
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		name := path.Join(in.after("-C"), header.Name)
		if in.disk.makeFolders(path.Dir(name)); header.Typeflag == tar.TypeReg {
			file := &inode{modified: time.Now()}
			file.data, err = io.ReadAll(archive)
			if err = errors.Join(err, in.disk.link(name, file)); err != nil {
				return err
			}
		}
	}
}

// flock fails if etcd has the file on standard input open.
func flock(in invocation) error {
	if in.member != nil && in.member.db == in.opened[in.call.Stdin] {
		return failed
	}
	return nil
}
