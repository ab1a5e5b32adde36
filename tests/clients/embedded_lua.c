// SPDX-License-Identifier: MIT
/*
 * Lua makes trees and strings, with GC_malloc as its allocator and no freeing. It keeps every
 * object on a list until its own collector sweeps, so all of them live for a while. The argument is
 * the size, in percent.
 */
#include <gc/gc.h>
#include <lua5.4/lauxlib.h>
#include <lua5.4/lualib.h>
#include <stdlib.h>
#include <string.h>

static const char script[] =
	"local function tree(depth, seed)\n"
	"  if depth == 0 then return { 'leaf ' .. seed } end\n"
	"  return { tree(depth - 1, 2 * seed), tree(depth - 1, 2 * seed + 1) }\n"
	"end\n"
	"local function sum(node)\n"
	"  return node[2] and sum(node[1]) + sum(node[2]) or #node[1]\n"
	"end\n"
	"local kept, checksum = {}, 0\n"
	"for round = 1, 20 * percent do\n"
	"  kept[(round - 1) % 64 + 1] = tree(10, round)\n"
	"  checksum = (checksum * 31 + sum(kept[round // 2 % #kept + 1])) % 1000000007\n"
	"end\n"
	"print('checksum', checksum)\n";

static void *reallocate(void *unused, void *old, size_t old_size, size_t size)
{
	void *object = size ? GC_malloc(size) : NULL;

	(void)unused;
	if (object && old)
		memcpy(object, old, old_size < size ? old_size : size);
	return object;
}

int main(int argc, char **argv)
{
	if (argc != 2) {
		fprintf(stderr, "usage: %s PERCENT\n", argv[0]);
		return 2;
	}
	GC_INIT();

	lua_State *lua = lua_newstate(reallocate, NULL);

	luaL_openlibs(lua);
	lua_pushinteger(lua, strtol(argv[1], NULL, 10));
	lua_setglobal(lua, "percent");
	if (luaL_dostring(lua, script)) {
		fprintf(stderr, "%s\n", lua_tostring(lua, -1));
		return 1;
	}
	return 0;
}
