# The lab's targets need Linux and root. `integration/lab/lab` lists its settings.
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
IMAGE ?= localhost/etcd-restore:$(VERSION)
IMAGE_ARCHIVE ?= bin/etcd-restore-image.tar
ARCH ?= $(shell go env GOARCH)
# What a release is built for, as OS/ARCH. Empty means all four.
PLATFORMS ?=
FAULTS ?= 300
RUNS ?= 10000
SEED ?= 1
ROUNDS ?= 3
MASTERS ?= 1
GIGABYTES ?= 8
FUZZTIME ?= 20s
# The release whose runs this one must finish: the last tag before this commit, or the commit that stands for one.
EARLIER ?= $(shell git describe --tags --abbrev=0 --match 'v*' HEAD^ 2>/dev/null || echo 1362d87)
EARLIER_PROGRAM := $(CURDIR)/bin/etcd-restore-earlier
# This leaves out a part of Google's client that only its gRPC transport uses, a sixth of all the code.
TAGS := disable_grpc_modules
LAB_SCRIPT := integration/lab/lab
# -count=1: Go cannot see that the lab changed, and tracking the files that a sandbox opens is slow.
LAB_TEST := go test -vet=off -tags $(TAGS),lab -count=1 -v ./integration/lab
LAB_BENCH = GOGC= $(LAB_TEST) -timeout 120m -run '^$$' -benchtime 1x -bench
# Without a C compiler the tests still run, with no race detector.
RACE := $(if $(shell command -v $$(go env CC)),1,0)
RACE_TEST = CGO_ENABLED=$(RACE) go test -race=$(RACE) -vet=off -count=1 -parallel 3 -timeout 40m
TEST := go test -vet=off -count=1 -parallel 6 -timeout 20m
UNIT_PACKAGES = $$(go list ./... | grep -v /integration/) ./integration/markdown
SANDBOX_PACKAGES = $$(go list ./integration/... | grep -v -e /markdown -e /scenarios)
# Each scenario belongs to one target: check, test-race, test-crash, soak-sandbox, or else test-sandbox.
SLOW_SCENARIOS := ^Test(AnAPIServerWithItsOwnPrefix|DefragOfAHealthyCluster|DefragRefusesAClusterInDoubt|DefragStopsPartWay|DoctorLeadsToTheRepair|ReplaceBringsBackAMasterThatWasLeftOut|ReplacementOutlivesAManifestPutBack|ReplaceTheFirstMaster|LeftOutMastersComeBackOneAtATime|LeftOutMastersBootTogether|MasterLostInMidRun|RollbackReachesTheDataOfAnyRun|UndoRestartsAKubeletThatLeavesAControllerAway|Shapes)$$
CHECK_SCENARIO := ^TestRestoreAndRollback$$
RACE_SCENARIO := ^TestDisasters$$
CRASH_TEST := go test -vet=off -count=1 -parallel 3 -timeout 60m ./integration/scenarios -run '^TestCrash'

# Only the race detector needs cgo. One setting for the rest lets them share a build cache.
export CGO_ENABLED := 0
export GOFLAGS := $(GOFLAGS) -tags=$(TAGS)

.PHONY: build image release demo lint fuzz lab-up lab-down
.PHONY: check test test-sandbox test-race test-crash test-powercut test-stores test-lab test-systemd test-openshift
.PHONY: bench bench-size bench-doctor bench-memory bench-objects bench-newest bench-diff bench-put-back bench-replay bench-history bench-lag
.PHONY: soak soak-sandbox soak-oracle soak-race soak-crash soak-simulation soak-slow soak-shapes soak-faults soak-upgrade soak-release earlier-release

build:
	go build -ldflags "-X main.version=$(VERSION)" -o bin/etcd-restore ./cmd/etcd-restore

image:
	GOOS=linux GOARCH=$(ARCH) go build -ldflags "-s -w -X main.version=$(VERSION)" -o bin/etcd-restore-linux-$(ARCH) ./cmd/etcd-restore
	go run ./scripts/image -name $(IMAGE) -out $(IMAGE_ARCHIVE) $(ARCH)=bin/etcd-restore-linux-$(ARCH)

release:
	IMAGE=$(IMAGE) scripts/release $(VERSION) $(PLATFORMS)

demo:
	go run ./integration/sandbox/demo

check:
	$(TEST) $(UNIT_PACKAGES)
	$(TEST) ./integration/scenarios -run '$(CHECK_SCENARIO)'

test: check test-sandbox test-race

test-sandbox:
	$(TEST) $(SANDBOX_PACKAGES)
	$(TEST) ./integration/scenarios -skip '^TestCrash|$(CHECK_SCENARIO)|$(RACE_SCENARIO)|$(SLOW_SCENARIOS)'

# The detector nearly doubles a test's time, so only soak-race gives it everything.
# A sandbox builds the product with the detector if its test has it, and a reported race fails the test.
test-race:
	$(RACE_TEST) ./pkg/nodes ./pkg/staticpods ./internal/engine ./internal/wait
	$(RACE_TEST) ./integration/scenarios -run '$(RACE_SCENARIO)'

test-crash:
	$(CRASH_TEST)

test-powercut:
	go test -vet=off -tags $(TAGS),lab -count=1 -v ./integration/powercut

test-stores:
	go test -vet=off -tags $(TAGS),stores -count=1 -parallel 4 ./integration/stores

test-lab:
	$(LAB_TEST) -timeout 25m -skip 'TestOpenShift|TestSystemd'

test-systemd:
	$(LAB_TEST) -timeout 25m -run TestSystemd

test-openshift:
	cd integration/lab/openshift && . ./build.env && go test -vet=off .
	$(LAB_TEST) -timeout 25m -run TestOpenShift

lab-up:
	$(LAB_SCRIPT) up

lab-down:
	$(LAB_SCRIPT) down

bench:
	$(LAB_BENCH) 'Targets/$(ROWS)' -rounds $(ROUNDS)

bench-size:
	$(LAB_BENCH) Size -masters $(MASTERS) -gigabytes $(GIGABYTES) -rounds $(ROUNDS)

bench-doctor:
	$(LAB_BENCH) Doctor

bench-memory:
	go test -vet=off -tags $(TAGS),stores -v -timeout 60m -run '^$$' -bench BackupMemory -benchtime 1x ./integration/stores

bench-newest:
	go test -vet=off -tags $(TAGS),stores -v -timeout 30m -run '^$$' -bench Newest -benchtime 1x ./integration/stores

bench-replay:
	GOGC= go test -vet=off -v -timeout 30m -run '^$$' -bench Replay -benchtime 1x ./integration/changelog

LAG_DURATION ?= 10m
bench-lag:
	GOGC= go test -vet=off -v -timeout 0 -run '^$$' -bench Lag -benchtime 1x ./integration/changelog -lag-duration $(LAG_DURATION)

bench-history:
	GOGC= go test -vet=off -v -timeout 30m -run '^$$' -bench History -benchtime 1x ./integration/changelog

bench-objects:
	go test -vet=off -tags $(TAGS),stores -v -timeout 30m -run '^$$' -bench Objects -benchtime 1x ./integration/stores

bench-diff:
	go test -vet=off -tags $(TAGS),stores -v -timeout 30m -run '^$$' -bench DiffOfNewKeys -benchtime 1x ./integration/stores

bench-put-back:
	go test -vet=off -tags $(TAGS),stores -v -timeout 30m -run '^$$' -bench PutBack -benchtime 1x ./integration/stores

soak: soak-release soak-sandbox soak-crash soak-simulation soak-upgrade soak-race soak-oracle soak-slow soak-shapes soak-faults

soak-release:
	scripts/check-release $(PLATFORMS)

soak-sandbox:
	$(TEST) ./integration/scenarios -run '$(SLOW_SCENARIOS)'

soak-crash:
	$(CRASH_TEST) -every-point

soak-simulation:
	cd integration/simulation && GOGC=400 go test -vet=off -timeout 0 -run '^TestRandomFaults$$' -runs $(RUNS) -seed $(SEED)
	go test -vet=off -count=1 -timeout 30m -v ./integration/simulation -run '^TestPlantedFaults$$' -planted

earlier-release:
	source=$$(mktemp -d) && trap 'rm -rf "$$source"' EXIT && \
		git archive -o "$$source/source.tar" $(EARLIER) && cd "$$source" && tar -xf source.tar && \
		go build -o '$(EARLIER_PROGRAM)' ./cmd/etcd-restore

soak-upgrade: earlier-release
	$(TEST) ./integration/scenarios -run '^TestUpgrade' -earlier-release '$(EARLIER_PROGRAM)'
	$(LAB_TEST) -timeout 25m -run '^TestUpgrade' -earlier-release '$(EARLIER_PROGRAM)'

soak-race: RACE := 1
soak-race:
	$(RACE_TEST) $$(go list ./... | grep -v /scenarios)
	$(RACE_TEST) ./integration/scenarios -skip '^TestCrash'

soak-oracle:
	go test -vet=off -count=1 -timeout 60m ./integration/changelog -run TestReplayAgreesWithEtcd -rounds 100 -seed $(SEED)

soak-slow:
	$(LAB_TEST) -timeout 180m -slow

soak-shapes:
	$(LAB_TEST) -timeout 90m -run 'TestShapes|TestKubernetesVersions' -every-shape

soak-faults:
	$(LAB_TEST) -timeout 0 -run TestRandomFaults -faults $(FAULTS) -seed $(SEED)

fuzz:
	scripts/fuzz $(FUZZTIME)

lint:
	scripts/lint
