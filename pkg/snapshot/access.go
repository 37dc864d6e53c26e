package snapshot

import (
	"slices"

	"go.etcd.io/etcd/api/v3/authpb"
	"golang.org/x/crypto/bcrypt"
)

// access is the users and roles of etcd's own authentication.
type access struct {
	users []*authpb.User
	roles []*authpb.Role
}

// Permits reports whether a server on this data lets a user read and write a key. With authentication off, it lets everyone.
// A client certificate's user is its common name.
func (f *File) Permits(user, key string) bool {
	a := f.contents.access
	if !f.contents.info.AuthEnabled {
		return true
	}
	i := slices.IndexFunc(a.users, func(u *authpb.User) bool { return string(u.Name) == user })
	if i < 0 {
		return false
	}
	granted := a.users[i].Roles
	var reads, writes bool
	for _, role := range a.roles {
		for _, p := range role.KeyPermission {
			if slices.Contains(granted, string(role.Name)) && covers(p, key) {
				reads = reads || p.PermType != authpb.Permission_WRITE
				writes = writes || p.PermType != authpb.Permission_READ
			}
		}
	}
	return reads && writes || slices.Contains(granted, "root")
}

func covers(p *authpb.Permission, key string) bool {
	const noEnd = "\x00"
	start, end := string(p.Key), string(p.RangeEnd)
	if end == "" {
		return key == start
	}
	return start <= key && (key < end || end == noEnd)
}

// HasRoot reports whether the data gives a user etcd's root role.
func (f *File) HasRoot(user string) bool {
	return slices.ContainsFunc(f.contents.access.users, func(u *authpb.User) bool { return string(u.Name) == user && slices.Contains(u.Roles, "root") })
}

// HasPassword reports whether a server on this data accepts a user's password.
func (f *File) HasPassword(user, password string) bool {
	return slices.ContainsFunc(f.contents.access.users, func(u *authpb.User) bool {
		return string(u.Name) == user && bcrypt.CompareHashAndPassword(u.Password, []byte(password)) == nil
	})
}
