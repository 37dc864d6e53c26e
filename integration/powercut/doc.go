// Package powercut tests invariant 7: what a step has done survives a power cut, and a step that was cut off can be repeated.
// It runs the scripts' operations on a small filesystem of its own, with no cluster. Then it takes out each sync call in
// turn, and requires that to be noticed.
//
// There are two judges. A real filesystem shows what is lost, but a journal hides most missing syncs, since one sync commits
// all earlier changes. So a model that keeps only what POSIX promises judges the same operations.
//
// The tests need Linux, root and the build tag "lab".
package powercut
