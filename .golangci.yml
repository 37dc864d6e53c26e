version: "2"

run:
  build-tags: [disable_grpc_modules, lab, stores]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt]

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, forbidigo, misspell, nolintlint, revive, unconvert]

  exclusions:
    presets: [std-error-handling]
    rules:
      # Only a main package may end the process.
      - linters: [forbidigo]
        path: (^cmd/|(^|/)main(_test)?\.go$)

  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(os\.Exit|log\.Fatal.*|log\.Logger\.Fatal.*)$
          msg: return an error, so that cleanup runs and main picks the exit code

    nolintlint:
      require-explanation: true
      require-specific: true

    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: error-return
        - name: error-strings
        - name: indent-error-flow
        - name: receiver-naming

    # internal/layers_test.go holds the order of all packages. These rules are the ones that nobody may argue with.
    depguard:
      rules:
        product:
          files: ["**/cmd/**", "**/internal/**", "**/pkg/**", "!**/integration/**", "!$test"]
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/integration, desc: only for tests}
        platforms:
          files: ["**/cmd/**", "**/internal/**", "**/pkg/**", "!**/internal/platform/all/**", "!**/integration/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/etcd-restore/etcd-restore/internal/platform/all
            - github.com/etcd-restore/etcd-restore/internal/platform/kubeadm/masterfiles
            - github.com/etcd-restore/etcd-restore/internal/platform/upstream
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/internal/platform/, desc: "use the interfaces in internal/platform, or a master's Conventions"}
        # Backups hold OpenShift's file formats and objects, so the packages that read backups need them as data.
        openshift-formats:
          files: ["**/cmd/**", "**/internal/**", "**/pkg/**", "!**/internal/{platform/openshift,backup,objects}/**", "!**/integration/**", "!$test"]
          deny:
            - {pkg: github.com/etcd-restore/etcd-restore/internal/ocp, desc: this belongs in internal/platform/openshift}
