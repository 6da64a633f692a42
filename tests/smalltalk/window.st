"Opens the window in place of Scratch's, and runs the world."
| browser |
World submorphs do: [:each | each delete].
World color: Color white.
World doOneCycle.
browser := VMScope browse.
[true] whileTrue: [World doOneCycle]
