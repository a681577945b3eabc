package seawallproto

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

func roundTrip[M proto.Message](t *testing.T, m M) {
	t.Helper()
	c := Codec[M]()
	data, err := c.Marshal(m)
	if err != nil {
		t.Fatal(err)
	}
	got, err := c.Unmarshal(data)
	clear(data)
	if err != nil || !got.ProtoReflect().IsValid() || !proto.Equal(got, m) {
		t.Fatalf("got %v, %v; want %v", got, err, m)
	}
	clone := c.Clone(got)
	proto.Reset(got)
	if !proto.Equal(clone, m) {
		t.Fatalf("the clone is %v, want %v", clone, m)
	}
}

func TestRoundTrip(t *testing.T) {
	nested, err := structpb.NewStruct(map[string]any{"a": []any{1, "b", nil, map[string]any{}}})
	if err != nil {
		t.Fatal(err)
	}
	unknown := &emptypb.Empty{}
	unknown.ProtoReflect().SetUnknown([]byte{8, 1})
	roundTrip(t, nested)
	roundTrip(t, unknown)
	roundTrip(t, &emptypb.Empty{})
	roundTrip(t, &timestamppb.Timestamp{Seconds: 1, Nanos: 2})
	roundTrip(t, wrapperspb.Bytes([]byte("private")))
	roundTrip(t, &descriptorpb.UninterpretedOption_NamePart{}) // required fields unset
}

func notUsable[M proto.Message](t *testing.T, m M) {
	t.Helper()
	c := Codec[M]()
	_, encodeErr := c.Marshal(m)
	_, decodeErr := c.Unmarshal(nil)
	for _, err := range []error{encodeErr, decodeErr} {
		if err == nil || !strings.Contains(err.Error(), "generated message") {
			t.Errorf("%T, %s: got %v", m, c.ID(), err)
		}
	}
}

func TestBadInput(t *testing.T) {
	c := Codec[*wrapperspb.StringValue]()
	if m, err := c.Unmarshal([]byte{10, 5, 'a'}); err == nil || m != nil {
		t.Errorf("truncated bytes gave %v, %v", m, err)
	}
	if _, err := c.Marshal(wrapperspb.String("\xff")); err == nil {
		t.Error("invalid UTF-8 was accepted, and could not be read back")
	}
	type wrapper struct {
		*emptypb.Empty
		N int
	}
	notUsable[proto.Message](t, &emptypb.Empty{})
	notUsable(t, dynamicpb.NewMessage((&emptypb.Empty{}).ProtoReflect().Descriptor()))
	notUsable(t, wrapper{&emptypb.Empty{}, 1})
}

func TestIDFollowsTheSchema(t *testing.T) {
	const (
		price = `field { name: "cents" number: 1 type: TYPE_INT64 }`
		state = `field { name: "state" number: 2 type: TYPE_ENUM type_name: ".State" }`
		file  = `name: "shop.proto" syntax: "proto3"
			message_type { name: "Product"
				field { name: "price" number: 1 type: TYPE_MESSAGE type_name: ".Price" }
				field { name: "parent" number: 2 type: TYPE_MESSAGE type_name: ".Product" } }
			message_type { name: "Price" ` + price + state + ` }
			message_type { name: "Unrelated" }
			enum_type { name: "State" value { name: "NEW" number: 0 } }`
	)
	id := func(from, to string) string {
		var p descriptorpb.FileDescriptorProto
		if err := prototext.Unmarshal([]byte(strings.Replace(file, from, to, 1)), &p); err != nil {
			t.Fatal(err)
		}
		f, err := protodesc.NewFile(&p, nil)
		if err != nil {
			t.Fatal(err)
		}
		return schemaID(f.Messages().Get(0))
	}
	for _, c := range []struct {
		from, to string
		changes  bool
	}{
		{"cents", "pence", true},
		{"TYPE_INT64", "TYPE_SINT64", true},
		{"TYPE_INT64", "TYPE_INT64 label: LABEL_REPEATED", true},
		{`"cents" number: 1`, `"cents" number: 3`, true},
		{price, "", true},
		{"NEW", "FRESH", true},
		{price + state, state + price, false},
		{"Unrelated", "Other", false},
		{"shop.proto", "moved.proto", false},
	} {
		if changed := id(c.from, c.to) != id("", ""); changed != c.changes {
			t.Errorf("%s to %s: changed is %v", c.from, c.to, changed)
		}
	}
}

func ExampleCodec() {
	codec := Codec[*timestamppb.Timestamp]() // for seawall.Config.Codec
	data, _ := codec.Marshal(&timestamppb.Timestamp{Seconds: 86400})
	m, _ := codec.Unmarshal(data)
	fmt.Println(m.AsTime())
	fmt.Println(codec.ID())
	// Output:
	// 1970-01-02 00:00:00 +0000 UTC
	// proto:google.protobuf.Timestamp:d003e5eeaa9a79f4b5380905150424c1
}
