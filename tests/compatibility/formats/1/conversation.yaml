format: memory_rag.conversation
version: 1
messages:
- role: user
  content:
  - I keep bees.
  - media_type: image/png
    data: iVBORw==
  name: Dana
  time: '2023-05-08T10:00:00+02:00'
  metadata:
    channel: web
  id: f38d18d1739448e8af05401c60022755
  turn: ca472f41102d43da86fdad3cfa5e38d2
- role: assistant
  content: ''
  time: '2026-12-25T08:03:42.467306+00:00'
  id: 14eee1afaae54350834ec79e584086f2
  turn: ca472f41102d43da86fdad3cfa5e38d2
  tool_calls:
  - id: c1
    name: hives
    arguments: '{}'
- role: tool
  content: '3'
  time: '2026-12-25T08:03:42.468678+00:00'
  id: a7cb41d245904767858cd6c82bdddf32
  turn: ca472f41102d43da86fdad3cfa5e38d2
  tool_call_id: c1
- role: user
  content: When does the shop close?
  time: '2026-12-25T08:03:43.299194+00:00'
  id: 7ea0bbeebf9142fa8bb0650910ba2c65
  turn: 9ea6f0dea4d54809b6fd124b613c27b9
- role: assistant
  content: At 17 [1].
  time: '2026-12-25T08:03:43.718549+00:00'
  id: 3215cae0a3604174b200c43dd0608cea
  turn: 9ea6f0dea4d54809b6fd124b613c27b9
  citations:
  - number: 1
    source: notes/hours.md
    location:
      start: 0
      end: 31
      lines:
      - 1
      - 3
      heading: Hours
    hash: f1caee3402c32a89f6afa7023ae7b3d0
    kind: document
summary:
  text: Dana is a beekeeper.
  through: 5
