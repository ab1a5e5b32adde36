# SPDX-License-Identifier: MIT
project('words', 'cpp')

pagegc = dependency('pagegc', version: '>=0.1')
executable('words', 'words.cpp', dependencies: pagegc)

executable('words-static', 'words.cpp', dependencies: dependency('pagegc', static: true))

engine = shared_library('engine', 'engine.cpp', dependencies: pagegc)
executable('host', 'host.cpp', link_with: engine, dependencies: pagegc)
