"""The programs that run beside flowweir. Each is started as `python -m MODULE ADDRESS FOLDER`."""
