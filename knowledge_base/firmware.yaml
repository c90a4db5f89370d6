# Brewmate firmware releases, newest first. Updates install overnight while the kettle is on its base.
releases:
  - version: 2.4.0
    date: 2025-03-10
    models: [Aster, Birch]
    changes:
      - Adds altitude mode, which lowers the boiling target for kitchens above 1,000 metres.
      - Schedules now follow daylight saving time.
  - version: 2.3.1
    date: 2025-01-20
    models: [Birch]
    changes:
      - Fixes a brew timer that restarted when the kettle was lifted.
  - version: 2.3.0
    date: 2024-11-04
    models: [Aster, Birch]
    changes:
      - Adds quiet hours, which mute the chime between 22:00 and 07:00.
      - Adds a child lock. Press the dial three times quickly to turn it on or off.
