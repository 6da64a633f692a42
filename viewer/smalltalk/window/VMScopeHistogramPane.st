VMScopeHistogramPane comment: 'I show time by address as bars, and its cumulative share as a curve. A drag sends my target the buckets under it that have samples. A click sends the nearest.'!

!VMScopeHistogramPane methodsFor: 'accessing'!
table: aTableOrNil
	buckets := aTableOrNil isNil ifTrue: [#()] ifFalse: [aTableOrNil rows].
	super table: aTableOrNil
!
bucketsWanted
	^ self plot width // 4 max: 1
!
plot
	^ bounds left + 8 @ (self lineHeight * 2 + bounds top + 4) corner: bounds right - 8 @ (bounds bottom - self lineHeight - 2)
! !

!VMScopeHistogramPane methodsFor: 'events'!
mouseDownAt: aPoint
	dragStart := dragEnd := aPoint x
!
mouseMoveTo: aPoint
	dragStart isNil ifTrue: [^ self].
	dragEnd := (aPoint x max: bounds left) min: bounds right.
	screen redraw
!
mouseUpAt: aPoint
	| chosen |
	dragStart isNil ifTrue: [^ self].
	self mouseMoveTo: aPoint.
	chosen := (dragEnd - dragStart) abs > 3
		ifTrue: [self sampledFrom: (dragStart min: dragEnd) to: (dragStart max: dragEnd)]
		ifFalse: [self sampledNear: dragEnd].
	dragStart := nil.
	chosen isEmpty ifFalse: [target perform: action with: chosen]
! !

!VMScopeHistogramPane methodsFor: 'drawing'!
drawTable
	| plot |
	plot := self plot.
	(buckets isEmpty or: [plot height < 4]) ifTrue: [^ self].
	dragStart notNil ifTrue:
		[screen fill: ((dragStart min: dragEnd) @ plot top corner: (dragStart max: dragEnd) @ plot bottom) color: self choiceColor].
	screen lineFrom: plot bottomLeft to: plot bottomRight color: self faintColor.
	self drawBars; drawCurve; drawNames.
	self
		draw: 'Bars: time by address, up to ' , (VMScopeReport decimal: self tallest places: 1) , '%. Curve: its sum. Drag to zoom.'
		from: plot bottomLeft + (0 @ 2) width: plot width color: self faintColor
!
drawBars
	| plot scale bucket |
	plot := self plot.
	scale := plot height / self tallest.
	1 to: buckets size do:
		[:index |
		bucket := buckets at: index.
		bucket samples > 0 ifTrue:
			[screen
				fill: ((self leftOf: index) @ (plot bottom - (bucket percent * scale) ceiling)
					corner: ((self leftOf: index + 1) - 1 max: (self leftOf: index) + 1) @ plot bottom)
				color: (Color r: 0.92 g: 0.55 b: 0.3)]]
!
drawCurve
	| plot from to |
	plot := self plot.
	from := plot bottomLeft.
	1 to: buckets size do:
		[:index |
		to := (self leftOf: index + 1) @ (plot bottom - ((((buckets at: index) at: #'cumulative_percent') ifNil: [0]) * plot height / 100) rounded).
		screen lineFrom: from to: to color: (Color r: 0.15 g: 0.3 b: 0.75).
		from := to]
!
drawNames
	"Name the code of the tallest bars, as far as the names do not run into each other."

	| taken named name width box |
	taken := OrderedCollection new.
	named := Set new.
	((self sampledIndices) asSortedCollection: [:a :b | (buckets at: a) percent >= (buckets at: b) percent]) do:
		[:index |
		name := (buckets at: index) name.
		width := screen widthOf: name.
		box := (((self leftOf: index) min: self plot right - width) max: self plot left) @ (bounds top + self lineHeight + 2)
			extent: width + 8 @ self lineHeight.
		((named includes: name) or: [(taken detect: [:each | each intersects: box] ifNone: [nil]) notNil]) ifFalse:
			[named add: name.
			taken add: box.
			self draw: name from: box topLeft width: self plot width color: Color black]]
! !

!VMScopeHistogramPane methodsFor: 'private'!
tallest
	^ buckets inject: 0.01 into: [:most :each | most max: each percent]
!
leftOf: index
	^ index - 1 * self plot width // buckets size + self plot left
!
sampledIndices
	^ (1 to: buckets size) select: [:index | (buckets at: index) samples > 0]
!
sampledFrom: left to: right
	^ (self sampledIndices select: [:index | (self leftOf: index + 1) > left and: [(self leftOf: index) <= right]])
		collect: [:index | buckets at: index]
!
sampledNear: x
	| near |
	0 to: 8 do:
		[:reach |
		near := self sampledFrom: x - reach to: x + reach.
		near isEmpty ifFalse: [^ {near first}]].
	^ #()
! !

