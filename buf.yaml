version: v2
modules:
  - path: proto
lint:
  use: [STANDARD, COMMENTS]
breaking:
  use: [FILE, FIELD_NO_DELETE_UNLESS_NAME_RESERVED, FIELD_NO_DELETE_UNLESS_NUMBER_RESERVED]
  ignore_only:
    # No stored file holds an agent's orders, and rpc.Protocol keeps other releases from reading them.
    FIELD_NO_DELETE: [proto/probemesh/v1/agent.proto]
