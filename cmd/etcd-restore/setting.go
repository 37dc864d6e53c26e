package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v3"
)

// setting stands between the library's parser and a typed flag. It refuses values that are likely to be mistakes,
// remembers what was typed for the commands in hints, and words errors. The library's errors quote the value, which may be a password.
type setting struct {
	flag
	sources cli.ValueSourceChain
	// typed has the values from the command line.
	typed []string
	// refused is why the command line's value was not taken.
	refused error
	// settled, if it is set, is called once the value is final.
	settled func() error
}

func (s *setting) name() string { return s.Names()[0] }

// repeats is true of a list whose values may hold commas.
func (s *setting) repeats() bool {
	_, repeats := s.flag.(*repeatedFlag)
	return repeats
}

func (s *setting) takesCommaList() bool { return s.IsMultiValueFlag() && !s.repeats() }

// IsBoolFlag tells the parser not to take the next word as the value.
func (s *setting) IsBoolFlag() bool { return !s.TakesValue() }

// Set takes a value from the command line.
func (s *setting) Set(typedName, value string) error {
	_, notBool := strconv.ParseBool(value)
	switch {
	case s.IsBoolFlag() && notBool != nil:
		s.refused = fmt.Errorf("%s takes no value", dashed(typedName))
	case s.IsSet() && s.TakesValue() && !s.IsMultiValueFlag():
		s.refused = fmt.Errorf("%s is given more than once", dashed(typedName))
	case s.IsBoolFlag():
		s.typed = []string{value}
		s.refused = s.flag.Set(typedName, value)
	default:
		values := s.split(value)
		s.typed = append(s.typed, values...)
		s.refused = s.store(dashed(s.name()), values)
	}
	return s.refused
}

// PostParse gives a flag that was not typed the value of the first source that has one.
func (s *setting) PostParse() error {
	if text, source, found := s.sources.LookupWithSource(); found && !s.IsSet() {
		if err := s.store(source.String(), s.split(strings.Split(text, valueSeparator)...)); err != nil {
			return err
		}
	}
	if s.settled != nil {
		return s.settled()
	}
	return nil
}

func (s *setting) split(values ...string) []string {
	if !s.takesCommaList() {
		return values
	}
	items := strings.Split(strings.Join(values, ","), ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return items
}

// store hands values to the flag. An error starts with where they came from.
func (s *setting) store(source string, values []string) error {
	if len(values) > 1 && !s.IsMultiValueFlag() {
		return fmt.Errorf("%s: only one value is allowed", source)
	}
	for _, value := range values {
		if err := s.storeOne(value); err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
	}
	return nil
}

func (s *setting) storeOne(value string) error {
	switch {
	case s.IsBoolFlag():
		switch strings.ToLower(value) {
		case "true", "yes", "on", "1":
			return s.flag.Set(s.name(), "true")
		case "false", "no", "off", "0":
			return s.flag.Set(s.name(), "false")
		}
		return fmt.Errorf("%q is neither true nor false", value)
	case value == "":
		return errors.New("the value is empty")
	// Without this, "--ssh-key --dry-run" would be a real run.
	case strings.HasPrefix(value, "-") && value != "-":
		firstLine, _, _ := strings.Cut(value, "\n") // The rest may be a pasted key.
		return fmt.Errorf("a value is needed, and %s looks like a flag", firstLine)
	}
	return s.flag.Set(s.name(), value)
}

// settings are all or some of a command's.
type settings []*setting

func (all settings) where(wanted func(*setting) bool) settings {
	return slices.DeleteFunc(slices.Clone(all), func(s *setting) bool { return !wanted(s) })
}

func (all settings) only(names ...string) settings {
	return all.where(func(s *setting) bool { return slices.Contains(names, s.name()) })
}

func (all settings) except(names ...string) settings {
	return all.where(func(s *setting) bool { return !slices.Contains(names, s.name()) })
}

func (all settings) group(title string) settings {
	return all.where(func(s *setting) bool { return s.GetCategory() == title })
}

// typed returns those that were on the command line.
func (all settings) typed() settings {
	return all.where(func(s *setting) bool { return len(s.typed) > 0 })
}

func dashed(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}
