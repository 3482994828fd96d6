# Runs the desktop. display.go sets the variables.
#
# With the host's network, other users can reach this display's ports and abstract socket. So X wants
# a cookie, VNC listens only on a file in the sandbox, and websockify passes on only those with the key.
set -e
own=/tmp/towline-desktop
rm -rf $own
mkdir -p -m 700 $own
mkdir -p -m 1777 /tmp/.X11-unix
for file in $own/cookie "${XAUTHORITY:-$HOME/.Xauthority}"; do
	touch "$file"
	echo "add $DISPLAY . $DESKTOP_COOKIE" | xauth -q -i -f "$file" source -
done
echo "$DESKTOP_KEY: unix_socket:$own/vnc" >$own/keys

# When one program ends, so does the script, and the supervisor starts them all again.
vital() {
	"$@" || true
	echo "$1 has ended" >&2
	kill $$
}

# The server prints a line once it is ready. With -r, a key that is let go late does not repeat.
vital "$DESKTOP_XVNC" "$DISPLAY" -displayfd 1 -auth $own/cookie -nolisten tcp -nopn -noreset -r -s 0 \
	-geometry "$DESKTOP_SIZE" -depth 24 -dpi 96 -desktop Towline \
	-rfbport -1 -rfbunixpath $own/vnc -SecurityTypes None -AlwaysShared -AcceptSetDesktopSize=0 | {
	read -r _
	# The desktop counts as started once websockify answers, so that waits for the window manager.
	mkfifo $own/managed
	vital "$DESKTOP_OPENBOX" --startup "sh -c 'echo >$own/managed'" &
	read -r _ <$own/managed
	# Packages that the agent installs in its home must not break the system's Python.
	PYTHONNOUSERSITE=1 vital "$DESKTOP_WEBSOCKIFY" --web "$DESKTOP_NOVNC" \
		--token-plugin TokenFile --token-source $own/keys "127.0.0.1:$DESKTOP_PORT"
}
