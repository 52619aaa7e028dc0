# shellcheck shell=sh
# Gives a new mount namespace an /etc, a /run and the like of its own, and users that have names. $1 is a scratch folder.
mkdir "$1/etc"
cp -a /etc/. "$1/etc"
mount --bind "$1/etc" /etc
rm -f /etc/xsched.toml* /etc/profile.d/xsched* /etc/tmpfiles.d/xsched*
sed -i -E '/^(alice|bob|carol|students|serving):/d' /etc/passwd /etc/group /etc/*shadow
printf '%s:x:%s:100::/:/bin/sh\n' alice 54001 bob 54002 carol 54003 >>/etc/passwd
echo students:x:54000:alice,bob >>/etc/group
for folder in /run /var/lib /usr/local/bin; do mount -t tmpfs -o mode=755 none $folder; done
mount -t tmpfs -o mode=1777 none /dev/shm
