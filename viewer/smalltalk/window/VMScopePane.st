VMScopePane comment: 'I am a rectangle of a VMScopeBrowser. I draw myself on its screen, and tell a target what the user picks.'!

!VMScopePane class methodsFor: 'instance creation'!
on: aScreen target: anObject action: aSelector
	^ self new setScreen: aScreen target: anObject action: aSelector
! !

!VMScopePane methodsFor: 'accessing'!
bounds
	^ bounds
!
bounds: aRectangle
	bounds := aRectangle
! !

!VMScopePane methodsFor: 'events'!
mouseDownAt: aPoint
!
mouseMoveTo: aPoint
!
mouseUpAt: aPoint
!
scrollBy: lines
! !

!VMScopePane methodsFor: 'drawing'!
draw
	screen fill: bounds color: self faintColor.
	screen fill: (bounds origin corner: bounds corner - 1) color: self paperColor.
	self drawContents
!
drawContents
	self subclassResponsibility
!
draw: aString from: aPoint width: width color: aColor
	"Leave out what does not fit."

	| shown wide |
	shown := aString.
	[shown isEmpty ifTrue: [^ self].
	(wide := screen widthOf: shown) > width] whileTrue:
		[shown := shown copyFrom: 1 to: ((shown size * width // wide min: shown size - 1) max: 0)].
	screen text: shown at: aPoint color: aColor
!
lineHeight
	^ screen lineHeight
!
paperColor
	^ Color white
!
barColor
	^ Color r: 0.88 g: 0.9 b: 0.93
!
faintColor
	^ Color r: 0.45 g: 0.45 b: 0.45
!
choiceColor
	^ Color r: 0.76 g: 0.86 b: 1.0
! !

!VMScopePane methodsFor: 'private'!
setScreen: aScreen target: anObject action: aSelector
	screen := aScreen.
	target := anObject.
	action := aSelector.
	bounds := 0 @ 0 extent: 0 @ 0
! !

VMScopeViewPane comment: 'I draw a VMScopeTable under its title.'!

!VMScopeViewPane methodsFor: 'accessing'!
table
	^ table
!
table: aTableOrNil
	table := aTableOrNil.
	screen redraw
! !

!VMScopeViewPane methodsFor: 'drawing'!
drawContents
	screen fill: (bounds topLeft extent: bounds width - 1 @ (self lineHeight min: bounds height)) color: self barColor.
	(table isNil or: [bounds height < (2 * self lineHeight)]) ifTrue: [^ self].
	self draw: table title from: bounds topLeft + (4 @ 1) width: bounds width - 8 color: Color black.
	self drawTable
!
drawTable
	self subclassResponsibility
!
heatColor
	^ Color r: 1.0 g: 0.68 b: 0.45
! !

VMScopeButton comment: 'I send my action when the mouse is let go over me.'!

!VMScopeButton methodsFor: 'accessing'!
label
	^ label
!
label: aString
	label := aString
! !

!VMScopeButton methodsFor: 'events'!
mouseUpAt: aPoint
	(bounds containsPoint: aPoint) ifTrue: [target perform: action]
! !

!VMScopeButton methodsFor: 'drawing'!
drawContents
	self
		draw: label
		from: bounds topLeft + ((bounds width - (screen widthOf: label) // 2 max: 0) @ 3)
		width: bounds width
		color: Color black
!
paperColor
	^ Color r: 0.94 g: 0.94 b: 0.94
! !

