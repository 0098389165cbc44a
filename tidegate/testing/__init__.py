"""The pytest plugin: a running pipeline and a scriptable device, for your own tests.

`plugin` has the fixtures, and `source`, `device` and `script` have what they give. It uses the
pipeline from outside, as a user would, so it may import only `local` and `topics`.
"""
