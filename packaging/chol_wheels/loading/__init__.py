"""How a family will load, worked out by reading it.

`libraries` knows a library by its name, `supply` says what the requirements install, `opened` what binaries
open by name, `syntax` and `sources` what the Python code loads first, and `backends` which are alternatives.
`process` models what is loaded by then, `trace` follows the loader from there, `diagnosis` words what is
unmet, and `remedies` advises. `refusals` holds the loader's other reasons to turn a file down.
"""
