# The lab's targets need Linux and root. `integration/lab/lab` lists its settings.
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LAB_SCRIPT := integration/lab/lab
# Go cannot see that the lab changed, so its results must not be cached.
LAB_TEST := go test -tags lab -count=1 -v ./integration/lab

.PHONY: build demo test test-lab lab-up lab-down bench soak lint

build:
	CGO_ENABLED=0 go build -ldflags "-X main.version=$(VERSION)" -o bin/etcd-restore ./cmd/etcd-restore

demo:
	go run ./integration/sandbox/demo

test:
	go test -race ./...

test-lab:
	$(LAB_TEST) -timeout 25m

lab-up:
	$(LAB_SCRIPT) up

lab-down:
	$(LAB_SCRIPT) down

bench:
	$(LAB_TEST) -timeout 30m -run '^$$' -bench Outage -benchtime 1x

soak:
	$(LAB_TEST) -timeout 90m -run TestShapes -every-shape

lint:
	scripts/lint
