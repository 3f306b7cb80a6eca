#!/bin/sh
# files.sh install|uninstall PROGRAM...
#
# The one list of the files that belong to each program, for `make install`, archives and packages.
# Run it from the top of the repository, with these variables:
#
#   PREFIX, DESTDIR  as for make
#   BUILD_DIR        what `make build agents` wrote; its programs print the shell completions
#   ARCHES           the processors of the agents that probemeshctl --ssh and --kube copy
set -eu
umask 022

action=$1
shift
case $PREFIX in
/*) root=${DESTDIR:-}$PREFIX ;;
*) echo "PREFIX is '$PREFIX'; want an absolute path, such as /usr/local or \$HOME/.local." >&2 && exit 2 ;;
esac

# put MODE PATH COMMAND... makes PATH hold what COMMAND prints, or removes it.
put() {
	mode=$1 path=$root/$2
	shift 2
	if [ "$action" = uninstall ]; then
		rm -f "$path"
		return
	fi
	mkdir -p "${path%/*}"
	# A rename replaces a program that is running, and never leaves half of one.
	"$@" >"$path.new" || { rm -f "$path.new"; exit 1; }
	chmod "$mode" "$path.new"
	mv -f "$path.new" "$path"
}

unit() {
	text=$(cat "deploy/systemd/$1.service") || return
	printf '%s%s%s\n' "${text%%/usr/bin/"$1"*}" "$PREFIX/bin/$1" "${text#*/usr/bin/"$1"}"
}

service() {
	put 644 "lib/systemd/system/$1.service" unit "$1"
	put 644 "share/probemesh/$2" cat "deploy/systemd/$2"
}

for program; do
	put 755 "bin/$program" cat "$BUILD_DIR/$program"
	put 644 "share/man/man1/$program.1.gz" gzip -9nc "deploy/package/man/$program.1"
	put 644 "share/doc/$program/copyright" cat LICENSE
	put 644 "share/bash-completion/completions/$program" "$BUILD_DIR/$program" completion bash
	put 644 "share/fish/vendor_completions.d/$program.fish" "$BUILD_DIR/$program" completion fish
	put 644 "share/zsh/site-functions/_$program" "$BUILD_DIR/$program" completion zsh
	case $program in
	probemeshctl)
		# kubectl finds its plug-ins by their names.
		rm -f "$root/bin/kubectl-probemesh"
		[ "$action" = uninstall ] || ln -s probemeshctl "$root/bin/kubectl-probemesh"
		for arch in $ARCHES; do
			put 755 "lib/probemesh/probemesh-agent-linux-$arch" cat "$BUILD_DIR/probemesh-agent-linux-$arch"
		done
		;;
	probemesh-agent)
		service "$program" agent.env
		;;
	probemesh-server)
		service "$program" server.env
		put 644 share/probemesh/alerts.yaml cat deploy/prometheus/alerts.yaml
		;;
	esac
done

if [ "$action" = uninstall ]; then
	rm -f "$root"/lib/probemesh/probemesh-agent-linux-* # whatever ARCHES was then
	for folder in "$root"/lib/probemesh "$root"/share/probemesh "$root"/share/doc/probemesh*; do
		rmdir "$folder" 2>/dev/null || true # It stays if it holds a file of the user's.
	done
fi
