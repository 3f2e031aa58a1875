ABILAB := .bin/abilab
NIGHTLY := .bin/nightly
LINTER := .bin/golangci-lint
# More arguments for abilab run, as in: make test-arm64 ARGS='tls --libc musl'
ARGS :=

.PHONY: help build test test-amd64 test-armv7 test-arm64 matrix systems system-files mutants ioctl-survey tls-model bench fuzz lint
.PHONY: explore ioctl-sweep upstream-tests mutation patches coverage-oracle kconfig-agreement formats nightly dist

help: ## list the targets
	@sed -n 's/^\([a-z0-9 -]*\):.*## /\1:/p' $(firstword $(MAKEFILE_LIST)) | while IFS=: read -r name what; do printf '%-34s%s\n' "$$name" "$$what"; done

build: ## build .bin/abilab
	CGO_ENABLED=0 go build -o $(ABILAB) ./cmd/abilab

test-amd64 test-armv7 test-arm64: build ## run every check on that architecture's trixie kernel
	$(ABILAB) run --arch $(@:test-%=%) $(ARGS)

matrix: build ## run every check on all 33 targets
	$(ABILAB) run --release all $(ARGS)

EFFORT := 20
SEED := $(shell date -u +%Y%m%d)
explore: build ## run every check with more generated cases, and a new seed each day
	$(ABILAB) run --effort $(EFFORT) --seed $(SEED) --label '!slow' $(ARGS)

ioctl-sweep: build ## compare every ioctl of every device, native against 32-bit, and print the figures
	$(ABILAB) run compat/sweep $(ARGS)

upstream-tests: build ## run the kernel's selftests and glibc's tests for TLS, dlopen and errno, from Debian's sources
	$(ABILAB) run kselftest glibc $(ARGS)

systems: build ## run every check that applies on each built-in system: Wine, ARMv5, Bionic, uClibc-ng and klibc
	$(ABILAB) run --system all $(ARGS)

system-files: ## test --system FILE with the host's dietlibc in a guest, and with an sshd on loopback
	CGO_ENABLED=0 go test -count=1 -timeout 30m -tags systems -run ^TestSystem -v ./harness/internal/e2e/cli

MUTANTS_TEST = CGO_ENABLED=0 go test -count=1 -timeout 0 -tags mutants -v ./harness/internal/e2e/mutants -abilab $(abspath $(ABILAB))
mutants: build ## patch real and invented bugs into Debian's kernel, glibc and musl, and show which checks catch each
	$(MUTANTS_TEST) -skip '^TestMutation$$' $(ARGS)

mutation: build ## change single statements in the TLS code of musl and glibc, and list the changes that no check catches
	$(MUTANTS_TEST) -run '^TestMutation$$' $(ARGS)

patches: ## test run --base with small patches to Debian's Linux, glibc and musl
	CGO_ENABLED=0 go test -count=1 -timeout 0 -tags patches -v ./harness/internal/e2e/patches $(ARGS)

coverage-oracle: build ## log from sampled source lines, and verify that exactly those lines are reported as run
	CGO_ENABLED=0 go test -count=1 -timeout 3h -tags oracle -v ./harness/internal/e2e/oracle -args -abilab $(abspath $(ABILAB)) $(ARGS)

kconfig-agreement: ## verify the config options that --base finds against kbuild; needs ARGS='-source LINUX'
	CGO_ENABLED=0 go test -count=1 -timeout 1h -tags kconfig -run Agree -v ./harness/internal/kbuild -args $(ARGS)

tls-coverage: build ## measure how much of the TLS code of glibc and musl the suites execute, and require 97%
	CGO_ENABLED=0 go test -count=1 -timeout 0 -tags tlscoverage -v ./harness/internal/e2e/tlscoverage -args -abilab $(abspath $(ABILAB)) $(ARGS)

ioctl-survey: ## read all the kernel's headers, and test faulty drivers and v4l2loopback
	CGO_ENABLED=0 go test -count=1 -timeout 0 -p 1 -tags survey -run 'Sweep|Survey' -v ./harness/ioctl/... -args $(ARGS)

tls-model: ## verify abilab tls against real loaders: 1,000 generated programs on all 33 targets, and Debian's software
	CGO_ENABLED=0 go test -count=1 -timeout 0 -tags tlsmodel -run 'Everywhere|Software' -v ./harness/statictls/internal/loadertest -args $(ARGS)
	CGO_ENABLED=0 go test -count=1 -timeout 0 -tags tlsmodel -run WatchedSoftware -v ./harness/statictls

bench: build ## time abilab relative to a plain kernel boot; run it on an idle machine
	CGO_ENABLED=0 go run ./harness/internal/bench -abilab $(ABILAB) $(ARGS)

FUZZTIME := 10s
fuzz: ## run each fuzz target for FUZZTIME
	git grep -o '^func Fuzz[A-Za-z]*' -- '*_test.go' | while IFS=': ' read -r file _ name; do \
		CGO_ENABLED=0 go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) "./$$(dirname "$$file")" || exit; done

formats: build ## test the reports with Chromium and with the kernel's kunit.py
	CGO_ENABLED=0 go test -count=1 -timeout 30m -tags formats -v ./harness/internal/e2e/formats -args -abilab $(abspath $(ABILAB)) $(ARGS)

# The program is built first because go run would turn every failing exit status into 1.
nightly: $(if $(filter list,$(PART)),,build) ## the matrix, the systems and the long tests, merged and compared with last night
	@CGO_ENABLED=0 go build -o $(NIGHTLY) ./harness/internal/nightly
	@ABILAB=$(ABILAB) $(NIGHTLY) $(PART)

dist: ## tarballs for amd64 and arm64 hosts, in .bin/dist
	.ci/dist

# The acceptance test is last and alone, so that a failure of the harness shows before the long run.
test: ## unit and command-line tests, then the suites on trixie with both runners
	CGO_ENABLED=0 go test -count=1 -timeout 30m -skip TestSuites ./...
	CGO_ENABLED=0 go test -count=1 -timeout 60m -tags acceptance -run Acceptance -v ./harness/internal/e2e/cli

lint: $(LINTER) ## golangci-lint and go vet on Go, actionlint on the workflow, and the compilers' warnings on C
	CGO_ENABLED=0 go vet -tags acceptance,formats,kconfig,lint,mutants,oracle,patches,survey,systems,tlscoverage,tlsmodel ./...
	CGO_ENABLED=0 $(LINTER) run
	CGO_ENABLED=0 go run github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
	CGO_ENABLED=0 go test -count=1 -timeout 30m -tags lint -run FreeOfWarnings ./harness/internal/e2e/suites

$(LINTER): .ci/tools/go.mod
	CGO_ENABLED=0 go build -C .ci/tools -o ../../$@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint
