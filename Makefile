# make            the daemons, libtreadle and the examples, in build/
# make demo       start a cluster on this machine, run the example, stop the cluster
# make test       every test, also under ASan and UBSan
# make check      the same without sanitizers
# make test-gpu   the tests that need a GPU
# make test-threads   the threaded parts, under TSan
# make fuzz       each fuzz target, for FUZZ_SECONDS (60); FUZZERS=config picks some
# make bench      the benchmarks
# make install    into PREFIX (/usr/local), under DESTDIR if it is set; "make uninstall" undoes it
# make docs       bring the tables of docs/configuration.md up to date
# make dist       a relocatable bundle, in build/dist/
# make layers     check that calls and includes go down the layers, and form no large circle
# make lint       that, clang-format, clang-tidy, shellcheck, Biome, ruff and mypy; "make format" rewrites
#
# DEPS=conda|system   where libraries come from; conda-forge if a conda tool is on PATH
# UCX_PREFIX=DIR      a UCX of your own
# CUDA_HOME=DIR       the CUDA toolkit; the one that has nvcc by default
# BUILD=DIR           where to build
# ASSERTS=1           daemons that check their invariants as they run, as sanitized ones do

BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
ASSERTS ?= $(if $(SANITIZE),1)
VERSION := $(shell sed -n 's/^.define TREADLE_VERSION "\(.*\)"/\1/p' include/treadle/types.h)
SONAME := libtreadle.so.0

MAKEFLAGS += --no-builtin-rules --no-print-directory
ifeq ($(MAKELEVEL),0)
MAKEFLAGS += --jobs=$(shell nproc)
endif
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:
.PHONY: fuzz test-threads
.PHONY: install uninstall docs
.PHONY: all demo test test-gpu test-programs check bench dist layers lint format clean

all:

# ---- Configuration: made again, and everything with it, when a choice changes ----

CHOICES := DEPS='$(DEPS)' UCX_PREFIX='$(UCX_PREFIX)' CUDA_HOME='$(CUDA_HOME)' BUILD='$(BUILD)' \
           CC='$(CC)' CFLAGS='$(CFLAGS)' SANITIZE='$(SANITIZE)' ASSERTS='$(ASSERTS)' CHECKOUT='$(CURDIR)'

# sudo drops the environment, yet "sudo make install" must install what "make" has built.
ifeq ($(if $(SUDO_USER),$(MAKECMDGOALS))$(DEPS)$(UCX_PREFIX)$(CUDA_HOME),install)
CHOICES := $(or $(file <$(BUILD)/choices),$(CHOICES))
endif

ifeq ($(filter clean format uninstall,$(MAKECMDGOALS)),)
-include $(BUILD)/config.mk
$(shell mkdir -p $(BUILD); echo "$(CHOICES)" | cmp -s - $(BUILD)/choices || echo "$(CHOICES)" >$(BUILD)/choices)
endif

$(BUILD)/config.mk: $(BUILD)/choices scripts/configure
	@$(CHOICES) scripts/configure >$@

# ---- Compiling ----

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2 \
            -Wno-missing-field-initializers $(if $(findstring clang,$(CC)),,-Wno-format-truncation) \
            $(if $(WERROR),-Werror)
SANITIZER := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
C_OPTIONS := -std=gnu11 -D_GNU_SOURCE -I. -Iinclude $(UCX_CFLAGS) $(DEPS_CFLAGS) $(CUDA_CFLAGS) \
             $(if $(NVCC),-DHAVE_NVCC) $(CPPFLAGS)
CUDA_ARCH ?= -arch=all-major

# Programs find libraries relative to themselves, so the same files serve in a bundle. An RPATH,
# unlike a RUNPATH, outranks LD_LIBRARY_PATH, where a node may have a UCX without CUDA.
LINK = $(CC) $(LINK_OPTIONS)
LINK_OPTIONS = $(SANITIZER) $(LDFLAGS) -pthread -Wl,--gc-sections,--as-needed,--disable-new-dtags \
               $(UCX_LDFLAGS) -Wl,-rpath,'$$ORIGIN/../lib/treadle:$$ORIGIN/../lib:$$ORIGIN/../deps/lib' -o $@
LIBS := $(DEPS_LIBS) -ldl -lm
CLIENT_LIBS := -L$(BUILD)/lib -ltreadle -Wl,-rpath-link,$(BUILD)/deps/lib -ldl -lm

# "make V=1" shows whole commands.
step = $(if $(V),,@echo '  $1 $@' &&) mkdir -p $(@D) &&
objects = $(patsubst %,$(BUILD)/obj/%.o,$(wildcard $1))
# The objects of all sources in some folders and below them, but for programs' main files.
objects_under = $(call objects,$(sort $(shell find $1 -name '*.c' ! -name main.c)))

# No sanitizer reaches what nvcc compiles, so a sanitized build takes that from the plain one.
PLAIN_BUILD ?= $(BUILD)
cuda_objects = $(if $(NVCC),$(patsubst %,$(PLAIN_BUILD)/obj/%.o,$(wildcard $1)))

COMPILE = $(CC) $(C_OPTIONS) $(WARNINGS) $(SANITIZER) $(CFLAGS) -fPIC -fvisibility=hidden \
          -ffunction-sections -ffile-prefix-map=$(CURDIR)=. -MMD -MP -c $< -o $@

$(BUILD)/obj/%.c.o: %.c $(BUILD)/config.mk
	$(call step,CC) $(COMPILE) $(if $(ASSERTS),,-DNDEBUG)

$(BUILD)/obj/with-asserts/%.c.o: %.c $(BUILD)/config.mk
	$(call step,CC) $(COMPILE)

$(PLAIN_BUILD)/obj/%.cu.o: %.cu $(PLAIN_BUILD)/config.mk
	$(call step,NVCC) $(NVCC) -O2 $(CUDA_ARCH) -I. -Iinclude -Xcompiler -fPIC,-Wall -MMD -MP -c $< -o $@

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

# ---- The product ----

SHARED := $(BUILD)/obj/shared.a
SCHEDULER := $(BUILD)/obj/scheduler.a
WORKER := $(BUILD)/obj/worker.a
LIBRARY := $(BUILD)/lib/libtreadle.so
EXECUTOR_LIBRARY := $(BUILD)/lib/libtreadle-executor.so
COMMAND := $(BUILD)/obj/command.a
DAEMONS_WITH_ASSERTS := $(BUILD)/obj/daemons-with-asserts.a
PROGRAMS := $(BUILD)/bin/treadle $(addprefix $(BUILD)/bin/treadle-,scheduler worker executor shell)

$(SHARED): $(call objects_under,common proto)
$(SCHEDULER): $(call objects_under,scheduler)
$(WORKER): $(call objects_under,worker)
$(COMMAND): $(call objects_under,client)
$(SHARED) $(SCHEDULER) $(WORKER) $(COMMAND) $(DAEMONS_WITH_ASSERTS):
	$(call step,AR) rm -f $@ && $(AR) qcs $@ $^

$(call objects,scheduler/web/page.c): $(wildcard scheduler/web/page/*)

$(BUILD)/bin/treadle: $(call objects,client/cli/main.c) $(COMMAND) $(SHARED)
$(BUILD)/bin/treadle-scheduler: $(call objects,scheduler/main.c) $(SCHEDULER) $(SHARED)
$(BUILD)/bin/treadle-worker: $(call objects,worker/main.c) $(WORKER) $(SHARED)
$(BUILD)/bin/treadle-executor: $(call objects,worker/executor/main.c) $(WORKER) $(SHARED)
$(BUILD)/bin/treadle-shell: $(call objects,worker/shell/main.c) $(WORKER) $(SHARED)
$(PROGRAMS):
	$(call step,LINK) $(LINK) $^ $(LIBS)

$(BUILD)/lib/$(SONAME): $(call objects_under,client/lib) $(SHARED) client/lib/exports.map
	$(call step,LINK) $(LINK) -shared -Wl,-soname,$(SONAME),--version-script=client/lib/exports.map \
	    -Wl,-z,defs,-z,nodelete $(filter-out %.map,$^) $(LIBS)

$(EXECUTOR_LIBRARY): $(call objects,worker/executor/python.c) $(WORKER) $(SHARED)
	$(call step,LINK) $(LINK) -shared -Wl,-z,defs $^ $(LIBS)

$(LIBRARY): $(BUILD)/lib/$(SONAME)
	@ln -sf $(SONAME) $@

MANUAL := $(BUILD)/tools/manual

$(MANUAL): $(call objects,tools/manual/*.c) $(COMMAND) $(SHARED)
	$(call step,LINK) $(LINK) $^ $(LIBS)

# ---- Examples, benchmarks and tests ----

# A folder's tasks*.c and tasks*.cu make its plugin; its other sources make its program.
plugin_objects = $(call objects,$1/tasks*.c) $(call cuda_objects,$1/tasks*.cu)
program_objects = $(filter-out $(call objects,$1/tasks*.c),$(call objects,$1/*.c))
link_plugin = $(if $(filter %.cu.o,$^),$(NVCC) -shared -o $@ $^ -L$(dir $(NVCC))../lib64,$(LINK) -shared $^ -lm)

EXAMPLES := $(patsubst %/main.c,$(BUILD)/%,$(wildcard examples/*/main.c))

$(EXAMPLES): $(BUILD)/%: $$(call program_objects,$$*) $(LIBRARY)
	$(call step,LINK) $(LINK) $(filter %.o,$^) $(CLIENT_LIBS) $(EXAMPLE_LIBS)

$(filter-out %/hello,$(EXAMPLES)): $(call objects,examples/common/*.c)
$(BUILD)/examples/fetch: EXAMPLE_LIBS := $(if $(NVCC),-L$(dir $(NVCC))../lib64 -lcudart_static -lrt)
$(BUILD)/examples/sampling: EXAMPLE_LIBS := -fopenmp
$(call objects,examples/sampling/*.c): C_OPTIONS += -fopenmp
$(BUILD)/examples/matmul $(BUILD)/examples/shuffle: $(call objects,examples/out_of_core/*.c)

$(EXAMPLES:=.so): $(BUILD)/%.so: $$(call plugin_objects,$$*)
	$(call step,LINK) $(link_plugin)

all: $(PROGRAMS) $(LIBRARY) $(EXECUTOR_LIBRARY) $(MANUAL) $(EXAMPLES) $(EXAMPLES:=.so)

# Benchmarks use the tests' plugin as well as their own.
TEST_PLUGIN := $(BUILD)/tests/plugin.so
BENCH_PLUGIN := $(BUILD)/bench/plugin.so

$(TEST_PLUGIN) $(BENCH_PLUGIN): $(BUILD)/%.so: $$(call plugin_objects,$$*)
	$(call step,LINK) $(link_plugin)

# This one links the client library, which its tasks find by their library_path.
NESTING_PLUGIN := $(BUILD)/tests/nesting_plugin.so

$(NESTING_PLUGIN): $(call objects,tests/nesting_plugin/tasks.c) $(LIBRARY)
	$(call step,LINK) $(LINK) -shared $< $(CLIENT_LIBS)

# Tests put this folder on the library path to get a machine with GPUs: see tests/stand_ins/machine.h.
STAND_INS := $(patsubst %,$(BUILD)/tests/stand_ins/lib%.so.1,locks nvidia-ml ucp uct_cuda) \
             $(if $(CUDA_CFLAGS),$(patsubst %,$(BUILD)/tests/stand_ins/lib%.so.1,cuda fault profiler))

$(STAND_INS): $(BUILD)/tests/stand_ins/lib%.so.1: $(call objects,tests/stand_ins/machine.c) \
                                                  $(call objects,tests/stand_ins/ledger.c) \
                                                  $(BUILD)/obj/tests/stand_ins/%.c.o
	$(call step,LINK) $(LINK) -shared -Wl,-soname,$(@F) $^ $(STAND_IN_LIBS)

# This one passes most calls on to the real library.
$(BUILD)/tests/stand_ins/libucp.so.1: STAND_IN_LIBS := -Wl,--no-as-needed $(UCX_LIBDIR)/libucp.so.0 \
    -Wl,-rpath,'$$ORIGIN/../../deps/lib:$$ORIGIN/../../lib/treadle/ucx/lib'

BENCHMARKS := $(patsubst %.c,$(BUILD)/%,$(wildcard bench/*.c))

$(BENCHMARKS): $(BUILD)/%: $(BUILD)/obj/%.c.o $(SHARED) $(LIBRARY) | $(TEST_PLUGIN) $(BENCH_PLUGIN)
	$(call step,LINK) $(LINK) $(filter-out %.so,$^) $(CLIENT_LIBS) $(LIBS)

# This one drives the scheduler's core directly.
BENCH_SCHEDULING := $(BUILD)/bench/scheduling

$(BENCH_SCHEDULING): $(call objects,bench/scheduling/*.c) $(SCHEDULER) $(SHARED)
	$(call step,LINK) $(LINK) $^ $(LIBS)

# Preloaded into an example, this gives its floor.
NO_RUNTIME := $(BUILD)/bench/no_runtime.so

$(NO_RUNTIME): $(call objects,bench/no_runtime/*.c) $(SHARED)
	$(call step,LINK) $(LINK) -shared $^ $(LIBS)

# A peer, where it is installed.
STARPU := $(firstword $(foreach name,starpu-1.4 starpu-1.3,$(shell pkg-config --exists $(name) 2>/dev/null && echo $(name))))

$(BUILD)/bench/starpu: bench/starpu/overhead.c examples/common/timing.h
	$(call step,CC) $(CC) -I. $(CFLAGS) $< -o $@ $(shell pkg-config --cflags --libs $(STARPU))

# Unit tests and the simulator get cores that assert their invariants, whatever the daemons have.
CORES := $(call objects_under,scheduler/core worker/core)
$(DAEMONS_WITH_ASSERTS): $(filter-out $(CORES),$(call objects_under,scheduler worker)) \
                         $(if $(ASSERTS),$(CORES),$(CORES:$(BUILD)/obj/%=$(BUILD)/obj/with-asserts/%))

# Each *_test.c is a program.
tests_in = $(patsubst tests/$1/%.c,$(BUILD)/tests/%,$(wildcard tests/$1/*_test.c))
UNIT_TESTS := $(call tests_in,unit)

$(UNIT_TESTS): $(BUILD)/tests/%: $(BUILD)/obj/tests/unit/%.c.o $(call objects,tests/support/main.c) \
                                 $(DAEMONS_WITH_ASSERTS) $(COMMAND) $(SHARED)
	$(call step,LINK) $(LINK) $^ $(LIBS) $(CHECK_LIBS)

$(BUILD)/tests/worker_shell_test: $(call objects,tests/support/process.c) | $(BUILD)/bin/treadle-shell

# The simulator is a test, a program for long runs, and one with the daemons' own cores for measuring.
SIMULATOR := $(BUILD)/tests/simulate
BENCH_SIMULATOR := $(BUILD)/bench/simulate
SIMULATOR_PARTS := $(filter-out %/main.c.o %_test.c.o,$(call objects,tests/simulator/*.c))
UNIT_TESTS += $(call tests_in,simulator)

$(call tests_in,simulator): $(BUILD)/tests/%: $(BUILD)/obj/tests/simulator/%.c.o \
                            $(call objects,tests/support/main.c) $(SIMULATOR_PARTS) $(DAEMONS_WITH_ASSERTS) $(SHARED)
	$(call step,LINK) $(LINK) $^ $(LIBS) $(CHECK_LIBS)

$(SIMULATOR): $(call objects,tests/simulator/main.c) $(SIMULATOR_PARTS) $(DAEMONS_WITH_ASSERTS) $(SHARED)
$(BENCH_SIMULATOR): $(call objects,tests/simulator/main.c) $(SIMULATOR_PARTS) $(SCHEDULER) $(WORKER) $(SHARED)
$(SIMULATOR) $(BENCH_SIMULATOR):
	$(call step,LINK) $(LINK) $^ $(LIBS)

CLUSTER_TESTS := $(call tests_in,cluster)

$(CLUSTER_TESTS): $(BUILD)/tests/%: $(BUILD)/obj/tests/cluster/%.c.o $(call objects,tests/support/*.c) \
                                    $(SHARED) $(LIBRARY)
	$(call step,LINK) $(LINK) $(filter-out %.so,$^) $(CLIENT_LIBS) $(LIBS) $(CHECK_LIBS)

$(BUILD)/tests/actors_test: | $(NESTING_PLUGIN)
$(BUILD)/tests/examples_test: | $(NO_RUNTIME)
$(BUILD)/tests/job_reader_test $(BUILD)/tests/plugin_table_test: | $(TEST_PLUGIN)

CXX_TEST := $(BUILD)/tests/cxx_client
CXX_OPTIONS := -std=c++11 -Iinclude -Wall -Wextra -Wpedantic -Werror -fPIC

$(CXX_TEST) $(CXX_TEST).so: tests/cluster/cxx_client.cpp $(wildcard include/treadle/*) $(LIBRARY)
	$(call step,CXX) $(CXX) $(CXX_OPTIONS) $(LINK_OPTIONS) $(if $(suffix $(@F)),-shared) $< $(CLIENT_LIBS)

# Fuzz targets are built by clang, in a folder of their own: see "fuzz" below.
$(BUILD)/tests/%_fuzz: $(BUILD)/obj/tests/fuzz/%_fuzz.c.o $(SHARED)
	$(call step,LINK) $(LINK) -fsanitize=fuzzer $(WRAPS) $(filter-out $(SHARED),$^) $(SHARED) $(LIBS)

$(BUILD)/tests/job_fuzz: $(call objects_under,client/lib client/jobs)
$(BUILD)/tests/job_fuzz: WRAPS := -Wl,--wrap=file_read
$(BUILD)/tests/handshake_fuzz: WRAPS := -Wl,--wrap=RAND_bytes

# ---- What people ask for ----

demo: all
	@BUILD=$(BUILD) $(if $(CUDA_CFLAGS),,DEVICES='cpu cpu') \
	    scripts/with-cluster $(BUILD)/examples/sampling --workers @WORKERS@

test-programs: all $(SIMULATOR) $(TEST_PLUGIN) $(STAND_INS) $(UNIT_TESTS) $(CLUSTER_TESTS) $(CXX_TEST) $(CXX_TEST).so

# These start first, so that no core is idle while they end.
LONG_TESTS := $(patsubst %,\%/%_test,spill cycles liveness simulator)
long_first = $(filter $(LONG_TESTS),$1) $(filter-out $(LONG_TESTS),$1)

check: test-programs
	@tests/run $(call long_first,$(CLUSTER_TESTS) $(UNIT_TESTS))

# With sanitizers, these flags compile in three quarters of the time of -O1 -g.
FOR_SANITIZERS := PLAIN_BUILD=$(BUILD) CFLAGS='-Og -g1'

# The two builds share their libraries, so the first has installed them by the time of the second.
SANITIZED_TESTS := $(patsubst $(BUILD)/%,$(BUILD)/sanitized/%,$(CLUSTER_TESTS) $(UNIT_TESTS))

test: test-programs
	@tests/simulator/plant-bugs $(BUILD)
	@$(MAKE) BUILD=$(BUILD)/sanitized $(FOR_SANITIZERS) SANITIZE=address,undefined test-programs
	@BUILD=$(BUILD) tests/run tests/python/run tests/slurm \
	    $(call long_first,$(SANITIZED_TESTS) $(CLUSTER_TESTS) $(UNIT_TESTS))

ifneq ($(findstring address,$(SANITIZE)),)
$(PROGRAMS) $(EXAMPLES) $(CLUSTER_TESTS) $(UNIT_TESTS): $(call objects,tests/asan/*.c)
endif

test-gpu: test-programs
	@BUILD=$(BUILD) tests/run --gpu

THREAD_PARTS := $(patsubst $(BUILD)/%,$(BUILD)/tsan/%,$(filter-out %/treadle,$(PROGRAMS)) $(TEST_PLUGIN) \
                                                     $(BUILD)/tests/threads_test)

ifeq ($(SANITIZE),thread)
$(PROGRAMS) $(CLUSTER_TESTS): $(call objects,tests/tsan/*.c)
endif

# TSan and UCX's memory hooks both want mmap.
test-threads: $(TEST_PLUGIN)
	@$(MAKE) BUILD=$(BUILD)/tsan $(FOR_SANITIZERS) SANITIZE=thread $(THREAD_PARTS)
	@UCX_MEM_EVENTS=n TSAN_OPTIONS=halt_on_error=1 tests/run $(BUILD)/tsan/tests/threads_test

FUZZ_SECONDS ?= 60
FUZZERS ?= $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))
FUZZ_PROGRAMS := $(FUZZERS:%=$(BUILD)/fuzz/tests/%_fuzz)

fuzz:
	@$(MAKE) BUILD=$(BUILD)/fuzz CC=clang CFLAGS='-O1 -g' SANITIZE=fuzzer-no-link,address,undefined \
	    $(FUZZ_PROGRAMS)
	@tests/fuzz/run $(FUZZ_SECONDS) $(FUZZ_PROGRAMS)

bench: all $(BENCH_SIMULATOR) $(BENCH_SCHEDULING) $(BENCHMARKS) $(NO_RUNTIME) \
       $(if $(STARPU),$(BUILD)/bench/starpu)
	@BUILD=$(BUILD) bench/run

docs: $(MANUAL)
	@$(MANUAL) refresh docs/configuration.md >$(BUILD)/configuration.md
	@cp $(BUILD)/configuration.md docs/

# ---- Installing ----

INSTALLED := $(PROGRAMS) $(LIBRARY) $(EXECUTOR_LIBRARY)
# Only bash expands the tilde in "make PREFIX=~/x".
ROOT = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))

install: $(INSTALLED) $(MANUAL)
	@scripts/install $(BUILD) $(VERSION) "$(ROOT)" $(PROGRAMS)
	@scripts/carry-libraries conda "$(ROOT)" $(UCX_LIBDIR) $(INSTALLED)
	@echo "Installed Treadle $(VERSION) in $(ROOT)"

uninstall:
	cd "$(ROOT)" && rm -rf $(PROGRAMS:$(BUILD)/%=%) lib/libtreadle*.so lib/$(SONAME) lib/treadle include/treadle \
	    lib/pkgconfig/treadle.pc share/doc/treadle share/man/man[15]/treadle[.-]* share/zsh/site-functions/_treadle* \
	    share/bash-completion/completions/treadle* share/fish/vendor_completions.d/treadle*

BUNDLE := $(BUILD)/dist/treadle-$(VERSION)-$(shell uname -m)
BUNDLED := $(BENCH_SIMULATOR) $(EXAMPLES) $(EXAMPLES:=.so) $(TEST_PLUGIN) $(BENCH_PLUGIN) $(BENCHMARKS) \
           $(BENCH_SCHEDULING) $(NO_RUNTIME) $(NESTING_PLUGIN) $(CLUSTER_TESTS) $(STAND_INS)

dist: $(INSTALLED) $(MANUAL) $(BUNDLED)
	@rm -rf $(BUILD)/dist
	@scripts/install $(BUILD) $(VERSION) $(BUNDLE) $(PROGRAMS)
	@scripts/carry-libraries all $(BUNDLE) $(UCX_LIBDIR) $(INSTALLED) $(BUNDLED)
	@scripts/dist $(BUILD) $(BUNDLE) $(BUNDLED)

# ---- Linting ----

FOLDERS := bench client common examples include proto scheduler tests tools worker
C_FILES := $(shell find $(FOLDERS) -name '*.c')
FORMATTED := $(C_FILES) $(shell find $(FOLDERS) -name '*.h' -o -name '*.cu' -o -name '*.cpp')
SCRIPTS := $(shell grep -rl '^#!.*bash' .ci bench scripts tests)

# The analyzer's own default, 225000 nodes a function, takes five times as long.
ANALYZER_NODES ?= 40000
TIDY_OPTIONS = $(C_OPTIONS) -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES)

# An object is newer than all that its source includes.
$(BUILD)/tidy/%: $(BUILD)/obj/%.o .clang-tidy
	$(call step,TIDY) clang-tidy --quiet $* -- $(TIDY_OPTIONS) >$@ 2>&1 || { cat $@; false; }

layers: $(call objects,$(filter client/% common/% proto/% scheduler/% worker/%,$(C_FILES)))
	@tools/layers/check.py docs/architecture.md $(BUILD)/obj $^

lint: layers $(patsubst %,$(BUILD)/tidy/%,$(filter-out bench/starpu/%,$(C_FILES))) $(MANUAL)
	@$(MANUAL) refresh docs/configuration.md | diff docs/configuration.md - || { echo 'Run "make docs".'; false; }
	@clang-format --dry-run --Werror $(FORMATTED)
	@shellcheck $(SCRIPTS)
	@biome check --error-on-warnings
	@ruff check --quiet && ruff format --quiet --check && mypy --no-error-summary

format:
	@clang-format -i $(FORMATTED)
	@biome format --write
	@ruff format --quiet

clean:
	rm -rf $(BUILD)
