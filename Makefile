# The lab's targets need Linux and root. `integration/lab/lab` lists its settings.
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
FAULTS ?= 300
SEED ?= 1
LAB_SCRIPT := integration/lab/lab
# -count=1: Go cannot see that the lab changed, and tracking the files that a sandbox opens is slow.
LAB_TEST := go test -vet=off -tags lab -count=1 -v ./integration/lab
CRASH_TEST := go test -vet=off -count=1 -parallel 3 -timeout 30m ./integration/scenarios -run '^TestCrash'

# Only the race detector needs cgo. One setting for the rest lets them share a build cache.
export CGO_ENABLED := 0

.PHONY: build demo test test-crash test-lab test-openshift lab-up lab-down bench soak soak-shapes soak-faults lint

build:
	go build -ldflags "-X main.version=$(VERSION)" -o bin/etcd-restore ./cmd/etcd-restore

demo:
	go run ./integration/sandbox/demo

test:
	CGO_ENABLED=1 go test -race -vet=off -count=1 -parallel 3 -timeout 20m -skip '^TestCrash' ./...

test-crash:
	$(CRASH_TEST)

test-lab:
	$(LAB_TEST) -timeout 25m -skip TestOpenShift

test-openshift:
	$(LAB_TEST) -timeout 25m -run TestOpenShift

lab-up:
	$(LAB_SCRIPT) up

lab-down:
	$(LAB_SCRIPT) down

bench:
	$(LAB_TEST) -timeout 30m -run '^$$' -bench Outage -benchtime 1x

soak: soak-shapes soak-faults
	$(LAB_TEST) -timeout 25m -run TestOpenShiftWithLostMasters -lost-masters
	$(CRASH_TEST) -three-masters

soak-shapes:
	$(LAB_TEST) -timeout 90m -run TestShapes -every-shape

soak-faults:
	$(LAB_TEST) -timeout 0 -run TestRandomFaults -faults $(FAULTS) -seed $(SEED)

lint:
	scripts/lint
