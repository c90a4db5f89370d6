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
  id: fe735589643d4fa88da717f9412c5cb0
  turn: 2a53754d4d61499794f26ca7f06806a3
- role: assistant
  content: ''
  time: '2026-12-26T10:47:02.276257+00:00'
  id: e3d2c004dbe3430c8c3d2d6139c2ea5f
  turn: 2a53754d4d61499794f26ca7f06806a3
  tool_calls:
  - id: c1
    name: hives
    arguments: '{}'
- role: tool
  content: '3'
  time: '2026-12-26T10:47:02.278788+00:00'
  id: ef841bc213454562a95a18b0e1174392
  turn: 2a53754d4d61499794f26ca7f06806a3
  tool_call_id: c1
- role: user
  content: When does the shop close?
  time: '2026-12-26T10:47:02.857132+00:00'
  id: 877ffddcd54e4656b8c246c46a0d4cc4
  turn: 2200e61ee23a412bb85710827c006cda
- role: assistant
  content: At 17 [1].
  time: '2026-12-26T10:47:04.877998+00:00'
  id: 5a3dd4c521bc456eb865f384d847018f
  turn: 2200e61ee23a412bb85710827c006cda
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
