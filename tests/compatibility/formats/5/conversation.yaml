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
  id: f4d126f8f8ab4ce3b24fb7a171e21263
  turn: b612e4432eef436dae70dd58257caf90
- role: assistant
  content: ''
  time: '2026-12-30T06:55:02.801651+00:00'
  id: afc03520d70c4f0f971424570e0686bb
  turn: b612e4432eef436dae70dd58257caf90
  tool_calls:
  - id: c1
    name: hives
    arguments: '{}'
- role: tool
  content: '3'
  time: '2026-12-30T06:55:02.803493+00:00'
  id: eb786e7015124315b879a6208aef31a2
  turn: b612e4432eef436dae70dd58257caf90
  tool_call_id: c1
- role: user
  content: When does the shop close?
  time: '2026-12-30T06:55:03.374903+00:00'
  id: 7681bc93a9c844be806e316cbcdfe8d4
  turn: 71e9e31cca0240c2a76cc7c5de6a25b2
- role: assistant
  content: At 17 [1].
  time: '2026-12-30T06:55:10.702584+00:00'
  id: 759e7923ffb34d239a33aee71e2ba90c
  turn: 71e9e31cca0240c2a76cc7c5de6a25b2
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
