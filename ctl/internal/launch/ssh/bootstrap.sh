# Starts a guest agent. It is sent to `sh` on standard input, after lines that set $mark, $name,
# $sudo and $argument, and it needs only a POSIX shell with coreutils or BusyBox.
#
# It is one command, so the shell has read all of it before it first speaks. probemeshctl sends
# nothing more until it is asked, so no program can swallow what is meant for the next.
{
	LC_ALL=C
	export LC_ALL
	dir=
	trap '[ -z "$dir" ] || rm -rf "$dir"' EXIT
	trap 'exit 1' HUP INT PIPE TERM
	set -f

	# The mark sets these lines apart from what rc files print. Unquoted, the words make one line.
	say() { set -- $*; printf '\n%s %s\n' "$mark" "$*"; }

	mounted_noexec() {
		real=$(cd "$1" && pwd -P) longest= found=
		while read -r _ point _ options _; do
			case $real/ in "${point%/}"/*) [ ${#point} -lt ${#longest} ] || longest=$point found=$options ;; esac
		done </proc/self/mounts
		case ,$found, in *,noexec,*) return 0 ;; esac
		return 1
	}

	packing=plain suffix=
	if command -v gzip >/dev/null; then packing=gzip suffix=.gz; fi
	# A connection that goes silent must not leave half a copy.
	bounded=
	if timeout 9 true 2>/dev/null; then bounded='timeout 300'; fi

	# receive reads all that is sent, even if the disk is full. It unpacks afterwards: holding back
	# what a slow reader has not taken costs sshd more than the unpacking does.
	receive() {
		{ $bounded head -c "$size" || kill $$; } | { cat >"$1$suffix" || { cat >/dev/null; false; }; } &&
			{ [ -z "$suffix" ] || gzip -d "$1$suffix"; }
	}

	# settle puts an agent that runs in a folder, or says why it cannot.
	settle() {
		why=$(mkdir -m 700 "$1/$name" 2>&1) || { say unwritable "$1: ${why##*: }"; return 1; }
		dir=$1/$name agent=$1/$name/probemesh-agent
		if mounted_noexec "$dir"; then say noexec "$1 is mounted noexec"; return 1; fi
		say send
		why=$(receive "$agent" 2>&1 && chmod 700 "$agent" 2>&1) || { say unwritable "$1: ${why##*: }"; return 1; }
		why=$("$agent" --version 2>&1 </dev/null) || { say refused "$1: ${why##*: } (status $?)"; return 1; }
	}

	start() {
		elevate=
		if [ "$(id -u)" = 0 ]; then :
		elif [ "$sudo" = never ]; then say unprivileged "--ssh-sudo is never"
		elif ! command -v sudo >/dev/null; then say unprivileged "sudo is not installed"
		elif why=$(sudo -n "$agent" --version 2>&1 </dev/null); then elevate='sudo -n'
		else say unprivileged "${why:-sudo failed}"
		fi
		say starting
		$elevate "$agent" "$argument"
	}

	say port "${SSH_CONNECTION##* }"
	say platform "$packing" "$(uname -s)" "$(uname -m)"
	read -r size || exit
	tried=
	for folder in "$TMPDIR" /tmp /var/tmp /dev/shm "$XDG_RUNTIME_DIR" "$HOME"; do
		case $tried in *"<$folder>"*) continue ;; esac
		tried="$tried<$folder>"
		[ -d "$folder" ] || continue
		if settle "$folder"; then start; exit; fi
		[ -z "$dir" ] || rm -rf "$dir"
		dir=
	done

	if [ "$(cat /sys/fs/selinux/enforce 2>/dev/null)" = 1 ]; then say selinux; fi
	set +f
	if [ -e /run/fapolicyd.pid ] || grep -qsx fapolicyd /proc/[0-9]*/comm; then say fapolicyd; fi
	say denied
	exit 1
}
