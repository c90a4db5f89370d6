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
  id: a552d845191d444ba2b3cbf2cd4e57cf
  turn: 35b5ffc7625744da85208197dd58afb7
- role: assistant
  content: ''
  time: '2026-12-26T19:27:47.837827+00:00'
  id: 04cb556f10c945668eee7b2b6fab8831
  turn: 35b5ffc7625744da85208197dd58afb7
  tool_calls:
  - id: c1
    name: hives
    arguments: '{}'
- role: tool
  content: '3'
  time: '2026-12-26T19:27:47.839397+00:00'
  id: e149152df6294836a2d6240fc4808ecd
  turn: 35b5ffc7625744da85208197dd58afb7
  tool_call_id: c1
- role: user
  content: When does the shop close?
  time: '2026-12-26T19:27:49.397869+00:00'
  id: 2b88f6d769bc463a8d6d115e22d4ccf6
  turn: d2c1cc0a35994831a48c829fb3c2bcc2
- role: assistant
  content: At 17 [1].
  time: '2026-12-26T19:27:52.690210+00:00'
  id: 674797df64f74f958feb9b7878a3e418
  turn: d2c1cc0a35994831a48c829fb3c2bcc2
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
