VMScopeStatusPane comment: 'I show paragraphs, wrapped at my width. If they do not all fit, the wheel or a click shows the rest.'!

!VMScopeStatusPane methodsFor: 'accessing'!
paragraphs
	^ paragraphs ifNil: [#()]
!
paragraphs: strings
	paragraphs := strings.
	top := 1.
	screen redraw
!
heightFor: width
	^ ((self linesFor: width) size max: 3) * self lineHeight + 4
! !

!VMScopeStatusPane methodsFor: 'events'!
mouseDownAt: aPoint
	self scrollBy: (self hiddenBelow > 0 ifTrue: [self visibleLines] ifFalse: [self top negated])
!
scrollBy: lines
	top := (self top + lines min: self top + self hiddenBelow) max: 1.
	screen redraw
! !

!VMScopeStatusPane methodsFor: 'drawing'!
drawContents
	| lines |
	lines := self linesFor: bounds width.
	self top to: (self top + self visibleLines - 1 min: lines size) do:
		[:index |
		self draw: (lines at: index)
			from: bounds topLeft + (4 @ (index - self top * self lineHeight + 2)) width: bounds width - 8 color: Color black].
	self hiddenBelow > 0 ifTrue:
		[self draw: 'more' from: bounds corner - (self margin - 8 @ (self lineHeight + 2)) width: self margin color: self faintColor]
! !

!VMScopeStatusPane methodsFor: 'private'!
top
	^ top ifNil: [1]
!
margin
	^ (screen widthOf: 'more') + 16
!
visibleLines
	^ bounds height - 4 // self lineHeight
!
hiddenBelow
	^ (self linesFor: bounds width) size - self top + 1 - self visibleLines max: 0
!
linesFor: width
	| lines line |
	lines := OrderedCollection new.
	self paragraphs do:
		[:paragraph |
		line := ''.
		(paragraph findTokens: ' ') do:
			[:word |
			(line isEmpty or: [(screen widthOf: line , word) < (width - self margin)]) ifFalse: [lines add: line.  line := ''].
			line := line , word , ' '].
		lines add: line].
	^ lines
! !

