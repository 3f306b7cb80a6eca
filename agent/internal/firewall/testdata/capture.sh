#!/bin/sh
# Captures the rulesets that ufw and firewalld really load, as the files beside this one.
# Run it as root. Both programs run in namespaces of their own, on copies of their configuration.
set -eu
cd "$(dirname "$0")"

if [ "$$" != 1 ]; then
	for program in ufw firewalld; do
		unshare --net --mount --pid --fork --mount-proc sh ./capture.sh "$program"
	done
	exit
fi

mount -t tmpfs none /run
mount -t tmpfs none /var/log
cp -a "/etc/$1" /run/config
mount --bind /run/config "/etc/$1"
made_by="# Made by capture.sh with $(dpkg-query -W -f '${Package} ${Version}' "$1")."

case "$1" in
ufw)
	# Loading modules is the one thing that would reach beyond the namespaces.
	sed 's/^IPT_MODULES=.*/IPT_MODULES=""/' /etc/default/ufw >/run/defaults
	mount --bind /run/defaults /etc/default/ufw
	ufw allow 6443/tcp
	ufw allow 30000:32767/udp
	ufw limit 22/tcp
	ufw deny from 192.0.2.0/24 to any port 2379,2380 proto tcp
	ufw reject 10250/tcp
	ufw reject out 22623/tcp
	ufw --force enable
	{ echo "$made_by"; iptables-nft-save | grep -v '^#'; } >ufw.iptables
	{ echo "$made_by"; ip6tables-nft-save | grep -v '^#'; } >ufw.ip6tables
	;;
firewalld)
	firewall-offline-cmd --add-port=6443/tcp --add-port=30000-32767/udp
	firewall-offline-cmd --add-rich-rule='rule family=ipv4 source address=192.0.2.0/24 port port=2379 protocol=tcp drop'
	firewall-offline-cmd --add-rich-rule='rule port port=9100 protocol=tcp accept limit value=3/m'
	firewall-offline-cmd --add-forward-port=port=80:proto=tcp:toport=8080
	firewall-offline-cmd --zone=drop --add-source=192.0.2.66
	mkdir /run/dbus
	dbus-daemon --system --fork
	firewalld --nofork --nopid &
	timeout 60 sh -c 'until firewall-cmd --state 2>/dev/null; do :; done'
	{ echo "$made_by"; nft list ruleset; } >firewalld.nft
	;;
esac
