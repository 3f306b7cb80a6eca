#!/bin/sh
# dpkg says "remove" and rpm says 0, unless this is an upgrade.
case $1 in
remove | 0)
	if [ -d /run/systemd/system ]; then
		systemctl disable --now @UNIT@ || true
	fi
	;;
esac
