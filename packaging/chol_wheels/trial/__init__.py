"""`audit --load`: what the real loader does with a family. This runs the wheels' code.

`environment` installs the wheels, `driver` supplies libcuda, `probe` runs in the child process, and
`outcome` turns what it saw into findings.
"""
