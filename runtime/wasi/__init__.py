"""WASI preview 1, without sockets.

`settings.Wasi` says what a program may have, and `linking.System` serves one instance's calls with it.
Each pointer is checked before a call has any effect. Nothing is buffered, so counts and errors are the
host's own. Only `paths` turns a guest's path into something that the host may be asked about.
"""
