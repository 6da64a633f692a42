VMScopeTablePane comment: 'I show the rows of a table in columns, each over a bar for its share of the time. A click, or the return key, sends a row to my target.'!

!VMScopeTablePane methodsFor: 'accessing'!
table: aTableOrNil
	rows := aTableOrNil isNil ifTrue: [#()] ifFalse: [aTableOrNil rows].
	texts := aTableOrNil isNil ifTrue: [#()] ifFalse: [self withoutOmitted: aTableOrNil texts].
	widths := nil.
	hottest := rows inject: 0.01 into: [:most :row | most max: row percent].
	top := 1.
	selection := 0.
	super table: aTableOrNil
!
omit: headings
	"Leave out those columns, to have room for the names."

	omitted := headings
!
selectFirst: aBlock
	"Choose the first row that aBlock accepts, if any, and bring it into view."

	selection := rows findFirst: aBlock.
	self reveal
!
boundsOfRow: index
	^ bounds left + 1 @ (index - top + 2 * self lineHeight + bounds top)
		extent: bounds width - self barWidth - 2 @ self lineHeight
! !

!VMScopeTablePane methodsFor: 'events'!
mouseDownAt: aPoint
	| index |
	table isNil ifTrue: [^ self].
	isScrolling := aPoint x >= (bounds right - self barWidth).
	isScrolling ifTrue: [^ self mouseMoveTo: aPoint].
	index := aPoint y - bounds top // self lineHeight - 2 + top.
	(index between: top and: rows size) ifTrue: [self pick: index]
!
mouseMoveTo: aPoint
	isScrolling == true ifTrue:
		[self scrollTo: aPoint y - self track top * rows size // (self track height max: 1)
			- (self visibleRows // 2) + 1]
!
scrollBy: lines
	self scrollTo: top + lines
!
key: aSymbol
	table isNil ifTrue: [^ self].
	aSymbol == #return ifTrue: [^ selection > 0 ifTrue: [self pick: selection]].
	aSymbol == #pageUp ifTrue: [^ self scrollBy: self visibleRows negated].
	aSymbol == #pageDown ifTrue: [^ self scrollBy: self visibleRows].
	selection := (selection + (aSymbol == #up ifTrue: [-1] ifFalse: [1]) max: 1) min: rows size.
	self reveal
! !

!VMScopeTablePane methodsFor: 'drawing'!
drawTable
	texts isEmpty ifTrue: [^ self].
	isRevealed == false ifTrue: [self scrollToSelection].
	self drawTexts: texts first in: (self boundsOfRow: top - 1) color: self faintColor.
	top to: (top + self visibleRows - 1 min: rows size) do: [:index | self drawRow: index].
	rows size > self visibleRows ifTrue: [self drawScrollBar]
!
drawRow: index
	| row box kind |
	row := rows at: index.
	box := self boundsOfRow: index.
	kind := row at: #kind.
	kind = 'region' ifTrue: [screen fill: box color: (Color r: 0.93 g: 0.93 b: 0.88)].
	index = selection ifTrue: [screen fill: box color: self choiceColor].
	(row percent > 0 and: [kind ~= 'region']) ifTrue:
		[screen
			fill: (box topLeft + (0 @ 1) extent: (row percent * self widths first / hottest) ceiling @ (box height - 2))
			color: self heatColor].
	self
		drawTexts: (texts at: index + 1)
		in: box
		color: ((#('label' 'source' 'gap') includes: kind) ifTrue: [Color r: 0.2 g: 0.35 b: 0.6] ifFalse: [Color black])
!
drawTexts: strings in: box color: aColor
	"Numbers end where their column does."

	| left text indent width |
	left := box left + 3.
	1 to: strings size do:
		[:column |
		width := self widths at: column.
		text := VMScopePrimitives decode: ((strings at: column) ifNil: ['']).
		indent := ((#('self' 'total' 'up to' 'samples' 'in calls' 'offset' 'size' 'instruction' 'line') includes: (texts first at: column))
				and: [column < strings size])
			ifTrue: [width - 10 - (screen widthOf: text) max: 0]
			ifFalse: [0].
		self draw: text from: left + indent @ (box top + 1) width: (width min: box right - left) - indent color: aColor.
		left := left + width]
!
drawScrollBar
	| track |
	track := self track.
	screen fill: track color: self barColor.
	screen
		fill: ((track left + 2 @ (top - 1 * track height // rows size + track top)
			extent: track width - 4 @ (self visibleRows * track height // rows size max: 6)) intersect: track)
		color: self faintColor
! !

!VMScopeTablePane methodsFor: 'private'!
withoutOmitted: allTexts
	| kept |
	omitted isNil ifTrue: [^ allTexts].
	kept := (1 to: allTexts first size) reject: [:column | omitted includes: (allTexts first at: column)].
	^ allTexts collect: [:strings | kept collect: [:column | strings at: column]]
!
pick: index
	selection := index.
	screen redraw.
	target perform: action with: (rows at: index)
!
reveal
	"That waits for the next drawing, when my size is known."

	isRevealed := false.
	screen redraw
!
scrollToSelection
	isRevealed := true.
	(selection = 0 or: [selection between: top and: top + self visibleRows - 1])
		ifFalse: [top := (selection - (self visibleRows // 3) min: rows size - self visibleRows + 1) max: 1]
!
scrollTo: index
	top := (index min: rows size - self visibleRows + 1) max: 1.
	screen redraw
!
visibleRows
	^ bounds height - 1 // self lineHeight - 2 max: 0
!
barWidth
	^ self lineHeight * 3 // 4
!
track
	^ bounds right - self barWidth @ (bounds top + self lineHeight) corner: bounds bottomRight
!
widths
	"Only the longest text of a column is measured. One long name must not push the next columns out."

	| longest |
	widths notNil ifTrue: [^ widths].
	^ widths := (1 to: texts first size) collect:
		[:column |
		longest := texts allButFirst inject: '' into:
			[:best :each | (each at: column) size > best size ifTrue: [each at: column] ifFalse: [best]].
		column = texts first size
			ifTrue: [2000]
			ifFalse: [((screen widthOf: longest) * 11 // 10 max: (screen widthOf: (texts first at: column))) + 12 min: 22 * self lineHeight]]
! !

