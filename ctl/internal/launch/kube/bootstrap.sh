# Starts a guest agent in a pod. Its arguments are the folder for the agent, what the right agent
# says to --version, and the agent's own. probemeshctl sends nothing until it is asked.
folder=$1 version=$2
shift 2
while read -r key value; do
	case $key in nameserver | search) echo "$key $value" ;; esac
done </etc/resolv.conf

agent=probemesh-agent
if [ "$($agent --version 2>/dev/null </dev/null)" != "$version" ]; then
	agent=$folder/$agent
	echo send
	read -r size && head -c "$size" | gzip -dc >"$agent" && chmod 700 "$agent" || exit
fi
echo starting
exec "$agent" "$@"
