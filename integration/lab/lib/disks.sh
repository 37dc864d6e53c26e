# shellcheck shell=bash
# The disks of the production shape. A node's root and its /var are ext4 filesystems in files, mounted at $LAB/NAME.

# Commands of `lab run` have their own copy of the mounts. Unless an unmount reaches them too, they keep a dead filesystem alive.
share_mounts() {
  mkdir "$LAB/disks"
  mount --bind --make-shared "$LAB" "$LAB"
}

make_disks() {
  make_filesystem "$LAB/disks/$1-root" 1G
  make_filesystem "$LAB/disks/$1-var" "$LAB_VAR_SIZE"
  mount_disks "$1"
}

make_filesystem() {
  rm -f "$1"
  truncate -s "$2" "$1"
  mkfs.ext4 -q "$1"
}

mount_disks() {
  mkdir -p "$LAB/$1"
  mount -o loop "$LAB/disks/$1-root" "$LAB/$1"
  mkdir -p "$LAB/$1/var"
  mount -o loop "$LAB/disks/$1-var" "$LAB/$1/var"
}

unmount_disks() {
  mountpoint -q "$LAB/$1" || return 0
  await "the disks of $1 to be unmounted" umount -R "$LAB/$1"
  # A filesystem that is still open somewhere could write to its file after that is mounted again.
  await "the disks of $1 to be closed" disks_are_closed "$1"
}

disks_are_closed() { [[ -z $(losetup -j "$LAB/disks/$1-root")$(losetup -j "$LAB/disks/$1-var") ]]; }

sync_disks() { sync -f "$LAB/$1" "$LAB/$1/var"; }

# lose_unsynced_writes NAME shuts both filesystems down without flushing their journals.
lose_unsynced_writes() {
  shut_down_filesystem "$LAB/$1/var" "$LAB/disks/$1-var"
  shut_down_filesystem "$LAB/$1" "$LAB/disks/$1-root"
}

# shut_down_filesystem MOUNT FILE. The same request would kill this machine's own disk. So the folder is opened first,
# which keeps it mounted, and is used only if it is on the loop device of FILE.
shut_down_filesystem() (
  cd "$1" || exit
  [[ $(cat "/sys/dev/block/$(stat -c %Hd:%Ld .)/loop/backing_file" 2>/dev/null) == "$2" ]] || die "$1 is not mounted from $2"
  xfs_io -x -c shutdown .
)
