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
  id: 3632d2e3e10647f1a15258fdc871020b
  turn: 3decd4555792488a82f9cf4b86e9974e
- role: assistant
  content: ''
  time: '2026-12-30T03:59:22.938379+00:00'
  id: c22637f96898470f81b88b6b0e47febf
  turn: 3decd4555792488a82f9cf4b86e9974e
  tool_calls:
  - id: c1
    name: hives
    arguments: '{}'
- role: tool
  content: '3'
  time: '2026-12-30T03:59:22.948877+00:00'
  id: 68bd86f4a6434ab9bab59fbf2f4108ce
  turn: 3decd4555792488a82f9cf4b86e9974e
  tool_call_id: c1
- role: user
  content: When does the shop close?
  time: '2026-12-30T03:59:23.452829+00:00'
  id: a8474d42ce58480798ba7a472ec1a36b
  turn: b983dd5ddba649d186cf18431323061b
- role: assistant
  content: At 17 [1].
  time: '2026-12-30T03:59:28.613433+00:00'
  id: 0db043c44d0a48db9e302f22f3a8c9c4
  turn: b983dd5ddba649d186cf18431323061b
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
