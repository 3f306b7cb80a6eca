#!/bin/sh
# Starts and enables nothing. An upgraded service runs on until it is restarted.
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi
