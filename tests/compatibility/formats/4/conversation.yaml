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
  id: 4310ff661a034479ae558b5dc19617f1
  turn: 6cf885e186bb4b758d87db708417725a
- role: assistant
  content: ''
  time: '2026-12-30T01:07:41.866576+00:00'
  id: 8a8007bd733342dea5e4df643c454fd4
  turn: 6cf885e186bb4b758d87db708417725a
  tool_calls:
  - id: c1
    name: hives
    arguments: '{}'
- role: tool
  content: '3'
  time: '2026-12-30T01:07:41.868359+00:00'
  id: 1230d60eac46494ca5df27dd1e3805cc
  turn: 6cf885e186bb4b758d87db708417725a
  tool_call_id: c1
- role: user
  content: When does the shop close?
  time: '2026-12-30T01:07:42.586206+00:00'
  id: d650b90e7f2145599c2cc1f0753a7dae
  turn: 3727e26e6f404ef893c7ee63f89fa7c8
- role: assistant
  content: At 17 [1].
  time: '2026-12-30T01:07:44.581684+00:00'
  id: fb80d6eb09f04f0596edc9af92539e96
  turn: 3727e26e6f404ef893c7ee63f89fa7c8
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
