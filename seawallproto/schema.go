package seawallproto

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// schema gathers one line for each field and enum value that a message can
// reach. Serialized descriptors would be simpler, but their bytes may differ
// between builds.
type schema struct {
	lines []string
	seen  map[protoreflect.FullName]bool
}

func schemaID(m protoreflect.MessageDescriptor) string {
	s := schema{seen: map[protoreflect.FullName]bool{}}
	s.addMessage(m)
	slices.Sort(s.lines)
	sum := sha256.Sum256([]byte(strings.Join(slices.Compact(s.lines), "\n")))
	return fmt.Sprintf("proto:%s:%x", m.FullName(), sum[:16])
}

func (s *schema) addMessage(m protoreflect.MessageDescriptor) {
	if s.seen[m.FullName()] {
		return
	}
	s.seen[m.FullName()] = true
	for i := range m.Fields().Len() {
		s.addField(m.Fields().Get(i))
	}
}

func (s *schema) addField(f protoreflect.FieldDescriptor) {
	line := fmt.Sprintf("%s=%d label=%d kind=%d presence=%t", f.FullName(), f.Number(), f.Cardinality(), f.Kind(), f.HasPresence())
	if f.HasDefault() {
		line += fmt.Sprintf(" default=%q", f.Default().String())
	}
	if oneof := f.ContainingOneof(); oneof != nil {
		line += " oneof=" + string(oneof.Name())
	}
	if m := f.Message(); m != nil {
		line += " type=" + string(m.FullName())
		s.addMessage(m)
	}
	if e := f.Enum(); e != nil {
		line += " type=" + string(e.FullName())
		for i := range e.Values().Len() {
			v := e.Values().Get(i)
			s.lines = append(s.lines, fmt.Sprintf("%s.%s=%d", e.FullName(), v.Name(), v.Number()))
		}
	}
	s.lines = append(s.lines, line)
}
