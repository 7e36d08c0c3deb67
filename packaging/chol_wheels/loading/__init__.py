"""How a family will load, worked out by reading it.

`libraries` knows a library by its name, `supply` says what the requirements install, `opened` what binaries
open by name, `syntax` and `sources` what the Python code loads first, and `backends` which are alternatives.
`trace` follows the loader through all that, `diagnosis` words what it leaves unmet, and `remedies` advises.
`refusals` holds the loader's other reasons to turn a file down.
"""
