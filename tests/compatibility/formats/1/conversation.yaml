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
  id: 49dd825added4cb6b8cc4b0dc04b963c
  turn: aa12a0b4508b46259761ee72b52e6525
- role: assistant
  content: ''
  time: '2026-12-25T08:35:32.134594+00:00'
  id: a81bcc02261249f8a186fc0f6e6cdefb
  turn: aa12a0b4508b46259761ee72b52e6525
  tool_calls:
  - id: c1
    name: hives
    arguments: '{}'
- role: tool
  content: '3'
  time: '2026-12-25T08:35:32.142602+00:00'
  id: f6b4dd44a6af4751bcc0746e53c03fd7
  turn: aa12a0b4508b46259761ee72b52e6525
  tool_call_id: c1
- role: user
  content: When does the shop close?
  time: '2026-12-25T08:35:33.049999+00:00'
  id: 9cd0ba9b0b604bafab8987fe6ea623a9
  turn: 0edd2b9788874242b116d1e00d38f83e
- role: assistant
  content: At 17 [1].
  time: '2026-12-25T08:35:33.521032+00:00'
  id: f13d58d7698d4d4cb335a359d0cdc374
  turn: 0edd2b9788874242b116d1e00d38f83e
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
