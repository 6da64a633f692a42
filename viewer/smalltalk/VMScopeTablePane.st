VMScopeTablePane comment: 'I show the rows of a table in columns, each over a bar for its share of the time. A click, or the return key, sends a row to my target.'!

!VMScopeTablePane methodsFor: 'accessing'!
table: aTableOrNil
	rows := aTableOrNil isNil ifTrue: [#()] ifFalse: [aTableOrNil rows].
	texts := aTableOrNil isNil ifTrue: [#()] ifFalse: [aTableOrNil texts].
	widths := nil.
	hottest := rows inject: 0.01 into: [:most :row | most max: row percent].
	top := 1.
	selection := 0.
	super table: aTableOrNil
!
selectFirst: aBlock
	"Choose the first row that aBlock accepts, if any, and bring it into view."

	selection := rows findFirst: aBlock.
	self reveal
!
boundsOfRow: index
	^ self left + 1 @ (index - top + 2 * self lineHeight + self top)
		extent: self width - self barWidth - 2 @ self lineHeight
! !

!VMScopeTablePane methodsFor: 'events'!
mouseDown: anEvent
	| index |
	table isNil ifTrue: [^ self].
	anEvent hand newKeyboardFocus: self.
	isScrolling := anEvent cursorPoint x >= (self right - self barWidth).
	isScrolling ifTrue: [^ self mouseMove: anEvent].
	index := anEvent cursorPoint y - self top // self lineHeight - 2 + top.
	(index between: top and: rows size) ifTrue: [self pick: index]
!
mouseMove: anEvent
	isScrolling == true ifTrue:
		[self scrollTo: anEvent cursorPoint y - self track top * rows size // (self track height max: 1)
			- (self visibleRows // 2) + 1]
!
handlesKeyboard: anEvent
	^ true
!
keyStroke: anEvent
	"The arrow and page keys. The VM turns the wheel into arrows with the control key."

	| key step |
	table isNil ifTrue: [^ self].
	key := anEvent keyValue.
	key = 13 ifTrue: [^ selection > 0 ifTrue: [self pick: selection]].
	step := #(-1 1 -1 1) at: (#(30 31 11 12) indexOf: key ifAbsent: [^ self]).
	key < 30 ifTrue: [^ self scrollTo: step * self visibleRows + top].
	anEvent controlKeyPressed ifTrue: [^ self scrollTo: step * 3 + top].
	selection := (selection + step max: 1) min: rows size.
	self reveal
! !

!VMScopeTablePane methodsFor: 'drawing'!
drawTableOn: aCanvas
	texts isEmpty ifTrue: [^ self].
	self drawTexts: texts first in: (self boundsOfRow: top - 1) color: Color gray on: aCanvas.
	top to: (top + self visibleRows - 1 min: rows size) do: [:index | self drawRow: index on: aCanvas].
	rows size > self visibleRows ifTrue: [self drawScrollBarOn: aCanvas]
!
drawRow: index on: aCanvas
	| row box kind |
	row := rows at: index.
	box := self boundsOfRow: index.
	kind := row at: #kind.
	kind = 'region' ifTrue: [aCanvas fillRectangle: box color: (Color r: 0.93 g: 0.93 b: 0.88)].
	index = selection ifTrue: [aCanvas fillRectangle: box color: self choiceColor].
	(row percent > 0 and: [kind ~= 'region']) ifTrue:
		[aCanvas
			fillRectangle: (box topLeft + (0 @ 1) extent: (row percent * self widths first / hottest) ceiling @ (box height - 2))
			color: self heatColor].
	self
		drawTexts: (texts at: index + 1)
		in: box
		color: ((#('label' 'source' 'gap') includes: kind) ifTrue: [Color r: 0.2 g: 0.35 b: 0.6] ifFalse: [Color black])
		on: aCanvas
!
drawTexts: strings in: box color: aColor on: aCanvas
	"Numbers end where their column does."

	| left text indent width |
	left := box left + 3.
	strings doWithIndex:
		[:each :column |
		width := self widths at: column.
		text := VMScopePrimitives decode: (each ifNil: ['']).
		indent := ((#('self' 'total' 'up to' 'samples' 'in calls' 'offset' 'size' 'instruction' 'line') includes: (texts first at: column))
				and: [column < strings size])
			ifTrue: [width - 10 - (self font widthOfString: text) max: 0]
			ifFalse: [0].
		self draw: text from: left + indent @ (box top + 1) width: (width min: box right - left) - indent color: aColor on: aCanvas.
		left := left + width]
!
drawScrollBarOn: aCanvas
	| track |
	track := self track.
	aCanvas fillRectangle: track color: Color veryLightGray.
	aCanvas
		fillRectangle: ((track left + 2 @ (top - 1 * track height // rows size + track top)
			extent: track width - 4 @ (self visibleRows * track height // rows size max: 6)) intersect: track)
		color: Color gray
! !

!VMScopeTablePane methodsFor: 'private'!
pick: index
	selection := index.
	self changed.
	target perform: action with: (rows at: index)
!
reveal
	(selection = 0 or: [selection between: top and: top + self visibleRows - 1])
		ifFalse: [self scrollTo: selection - (self visibleRows // 3)].
	self changed
!
scrollTo: index
	top := (index min: rows size - self visibleRows + 1) max: 1.
	self changed
!
visibleRows
	^ self height - 1 // self lineHeight - 2 max: 0
!
barWidth
	^ 12
!
track
	^ self right - self barWidth @ (self top + self lineHeight) corner: self bottomRight
!
widths
	"Only the longest text of a column is measured. One long name must not push the next columns out."

	| longest |
	widths notNil ifTrue: [^ widths].
	^ widths := (1 to: texts first size) collect:
		[:column |
		longest := texts inject: '' into:
			[:best :each | (each at: column) size > best size ifTrue: [each at: column] ifFalse: [best]].
		column = texts first size
			ifTrue: [2000]
			ifFalse: [(self font widthOfString: longest) * 11 // 10 + 12 min: 300]]
! !

