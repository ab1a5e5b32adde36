# SPDX-License-Identifier: MIT
SLOT_PLUGINS := $(patsubst %,$(O)/tests/plugins/%.so,dynamic large initial_exec)

$(O)/tests/plugins/large.so: PLUGIN_FLAGS := -DLOCALS=100000
$(O)/tests/plugins/initial_exec.so: PLUGIN_FLAGS := -ftls-model=initial-exec

$(SLOT_PLUGINS): tests/plugins/slots.c
	@mkdir -p $(@D)
	$(COMPILE) -fPIC -shared $(PLUGIN_FLAGS) $< -o $@

$(addprefix $(O)/tests/,unit/test_root_scan races/test_root_hazards races/test_fork \
	api/test_inspect): | $(SLOT_PLUGINS)

$(O)/tests/plugins/narrow.so: tests/plugins/narrow.c
	@mkdir -p $(@D)
	$(COMPILE) -fPIC -shared -DPGC_NARROW $< -o $@

$(O)/tests/api/test_narrow_reach: | $(O)/tests/plugins/narrow.so
$(O)/tests/api/test_narrow_reach: LDLIBS += -rdynamic

HOLDERS := $(patsubst %,$(O)/tests/plugins/holder_%.so,shared static)

$(O)/tests/plugins/holder_static.so: PLUGIN_FLAGS := -static-libstdc++

$(HOLDERS): tests/plugins/holder.cpp
	@mkdir -p $(@D)
	$(CXX) -O2 -g $(WARNINGS) -fPIC -shared $(PLUGIN_FLAGS) $< -o $@

$(O)/tests/api/test_root_holds: | $(HOLDERS)
# A link against an archive takes only what the program names, and exports only what it is told to.
$(O)/tests/api/test_root_holds: LDLIBS += -rdynamic -Wl,--wrap=calloc \
	-Wl,-u,__cxa_throw,-u,_ZNSt6thread6_StateD2Ev

CLIENT := $(O)/tests/plugins/client
COMPILE_CLIENT = $(CXX) -O2 -g -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 $(WARNINGS) -Ilib/include

$(CLIENT).o: tests/plugins/client.cpp
	@mkdir -p $(@D)
	$(COMPILE_CLIENT) -MMD -MP -c $< -o $@

$(CLIENT)_shared: $(CLIENT).o $(O)/libpagegc.so
	$(COMPILE_CLIENT) $< $(LINK_SHARED) -o $@

$(CLIENT)_static: $(CLIENT).o $(O)/libpagegc.a
	$(COMPILE_CLIENT) $^ $(LIBRARY_LIBS) -o $@

$(O)/tests/plugins/late: tests/plugins/late.c
	@mkdir -p $(@D)
	$(COMPILE) $< -o $@

$(O)/tests/races/test_thread_hazards: | $(CLIENT)_shared $(CLIENT)_static $(O)/tests/plugins/late
