"""Tell the reference's generator that the names in an `__init__.pyi` are the package's public ones."""

import griffe


class LazyExports(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: object) -> None:
        pkg.exports = [name for name, member in pkg.members.items() if member.is_alias and not member.runtime]
        for name in map(str, pkg.exports):
            pkg.members[name].runtime = True
