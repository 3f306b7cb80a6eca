package run

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// seat enters a guest in the report, where each machine and each name stands once.
func (r *run) seat(v *visit) {
	node := &pb.Node{Name: cmp.Or(v.Record.GetName(), v.Host), Presence: pb.Presence_PRESENCE_UNREACHABLE, Login: proto.CloneOf(v.login)}
	machine := v.host.GetMachine()
	twin := r.nodeWhere(func(n *pb.Node) bool { return machine != "" && n.GetHost().GetMachine() == machine })
	switch {
	case v.host == nil:
	case twin != nil && twin.GetLogin() == nil: // It is a member after all.
		r.alias(v.Record, twin.GetName())
		return
	case twin != nil:
		node.Login.Failure = pb.LoginFailure_LOGIN_FAILURE_SAME_MACHINE
		node.Login.Reasons = []string{fmt.Sprintf("The login %s reaches the same machine, which is checked once, as %s.", twin.GetLogin().GetTarget(), twin.GetName())}
	default:
		node.Name, node.Presence, node.Host = v.host.GetName(), pb.Presence_PRESENCE_REACHED, v.host
		node.Contacts = []*pb.Contact{{Address: v.login.GetTarget()}}
	}

	if namesake := r.nodeNamed(node.GetName()); namesake.GetHost() != nil && node.GetHost() != nil {
		namesake.Presence, namesake.Contacts = pb.Presence_PRESENCE_CONFLICT, append(namesake.Contacts, node.GetContacts()...)
		return
	}
	for r.nodeNamed(node.GetName()) != nil {
		node.Name += " (" + v.login.GetTarget() + ")"
	}
	r.report.Nodes = append(r.report.Nodes, node)
	if node.GetHost() != nil {
		v.host.Name = node.GetName()
		r.agents[node.GetName()] = v.newAgent(node, v.conn)
	}
}

// alias lets a record match the member that its login has led to.
func (r *run) alias(record *pb.NodeRecord, name string) {
	for _, own := range r.scope.Spec.GetNodes() {
		if own.GetName() == record.GetName() && own.GetOrigin() == record.GetOrigin() {
			own.Aliases = append(own.Aliases, name)
		}
	}
}

func (r *run) nodeNamed(name string) *pb.Node {
	return r.nodeWhere(func(n *pb.Node) bool { return n.GetName() == name })
}

func (r *run) nodeWhere(fits func(*pb.Node) bool) *pb.Node {
	if i := slices.IndexFunc(r.report.GetNodes(), fits); i >= 0 {
		return r.report.GetNodes()[i]
	}
	return nil
}
