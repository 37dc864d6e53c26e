// Package scenarios runs restores, resumes and rollbacks on the sandbox, and judges them by the members' data.
package scenarios
